//! `nclu why`

use anyhow::Result;
use itertools::Itertools;

use super::{Common, address};
use crate::cli::job_files::JobFilesArgs;
use crate::cli::scope;
use crate::engine::Question;
use crate::facts::{Cluster, Group, JobKey, Scope};
use crate::views;

const EXAMPLES: &str = "\
Examples:
  nclu why web                Show the step at which the job stops, and the cause
  nclu why orders-api         Do the same for the job that declares this service
  nclu why web --jobs jobs/   Also show the lines of the job file";

/// Explain why a job is not running as written, with every node against every requirement
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A job, or a service in Consul or Nomad
    #[arg(value_name = "JOB|SERVICE")]
    target: String,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    job_files: JobFilesArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.common.open()?;
        let scope = self.common.scope.resolve(&mut session, &[], &[])?;
        let jobs = session.ask(&scope, |cluster| resolve_jobs(cluster, &self.target))?;
        if jobs.is_empty() {
            return address::of_undeclared_service(&self.common, &mut session, scope, &self.target);
        }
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

/// In order of precedence: an exact job name, a declared service, and a prefix of a job name.
/// The list is empty for a service in Consul that no job declares.
fn resolve_jobs(cluster: &Cluster, typed: &str) -> Result<Vec<JobKey>> {
    let job = scope::job(cluster, typed);
    if let Some(job) = job.as_ref().ok().and_then(Option::as_ref).filter(|job| job.id == typed) {
        return Ok(vec![job.clone()]);
    }
    let services = cluster.groups().flat_map(Group::all_services);
    let declaring = services.filter(|service| service.registered_name().as_deref() == Some(typed));
    match declaring.map(|service| service.group.job_key()).unique().collect_vec() {
        none if none.is_empty() => match job? {
            Some(job) => Ok(vec![job]),
            None if is_in_consul(cluster, typed) => Ok(none),
            None => Err(scope::no_job(cluster, "job or service", typed)),
        },
        jobs => Ok(jobs),
    }
}

fn is_in_consul(cluster: &Cluster, service: &str) -> bool {
    let names = cluster.consul().and_then(|consul| consul.service_names());
    names.is_ok_and(|mut names| names.any(|name| name == service))
}
