//! `nclu why`

use anyhow::Result;
use itertools::Itertools;

use super::Common;
use crate::cli::job_files::JobFilesArgs;
use crate::cli::scope;
use crate::engine::Question;
use crate::facts::{Cluster, Group, JobKey, Scope};
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu why web                Where does this job stop, and what explains that?
  nclu why orders-api         The same, for the job behind this service
  nclu why web --jobs jobs/   Point at the lines of its job file";

/// Why is this job not running as written? Every node against every requirement
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job, or a service that a job declares
    #[arg(value_name = "JOB|SERVICE")]
    target: String,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job_files: JobFilesArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.source.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let jobs = session.ask(&scope, |cluster| jobs_meant(cluster, &self.target))?;
        let scope = self.job_files.add_to(Scope { jobs, ..scope }, &mut session)?;
        let view = |cluster: &Cluster, faults: &[_]| {
            let jobs = cluster.scope.jobs.iter();
            jobs.flat_map(|job| views::why::tables(cluster, job, faults))
                .flatten()
                .collect_vec()
                .into()
        };
        self.common.answer(&mut session, &Question { view: &view, ..Question::about(scope) })
    }
}

/// A job's whole name wins over a service's, and that over the start of a job's.
fn jobs_meant(cluster: &Cluster, typed: &str) -> Result<Vec<JobKey>> {
    let job = scope::job(cluster, typed);
    if let Some(job) = job.as_ref().ok().and_then(Option::as_ref).filter(|job| job.id == typed) {
        return Ok(vec![job.clone()]);
    }
    let services = cluster.groups().flat_map(Group::all_services);
    let declaring = services.filter(|service| service.registered_name().as_deref() == Some(typed));
    match declaring.map(|service| service.group.job_key()).unique().collect_vec() {
        none if none.is_empty() => {
            Ok(vec![job?.ok_or_else(|| scope::no_job(cluster, "job or service", typed))?])
        }
        jobs => Ok(jobs),
    }
}
