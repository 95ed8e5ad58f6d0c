//! `nclu snapshot`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::session::SourceArgs;
use crate::cli::{files, terminal};
use crate::model::{Cluster, Scope};
use crate::rules::FAMILIES;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::syntax::prose::{count, plain};

const EXAMPLES: &str = "\
Examples:
  nclu snapshot prod.json                  Save the cluster as it is now
  nclu doctor --from prod.json             Examine it later, or elsewhere
  nclu lint --from prod.json jobs/         Lint in CI with no access to the cluster";

/// Save all that any command could ask for, without secrets
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut session = self.source.open()?;
        let (gaps, is_blind) = session.ask(&Scope::default(), |cluster| {
            survey(cluster);
            let is_blind = cluster.get_some(nomad::nodes()).is_err()
                && cluster.get_some(nomad::jobs()).is_err()
                && cluster.get_some(nomad::allocs()).is_err();
            (cluster.gaps(), is_blind)
        });
        let mut core: Vec<_> =
            gaps.iter().filter(|(gap, _)| gap.core).map(|(gap, _)| &gap.failure.reason).collect();
        core.dedup();
        core.iter().for_each(|reason| {
            terminal::log(format!("warning: the snapshot is incomplete: {}", plain(reason)))
        });
        session.ensure_no_input(&self.file)?;
        let replaces = !files::is_stdout(&self.file)
            && self.file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if is_blind && replaces {
            terminal::log(format!(
                "warning: {} was not replaced: nclu could read no nodes, jobs or allocations",
                self.file.display()
            ));
            return Ok(3);
        }
        files::write(&self.file, |out| session.snapshot.write_json(out))?;
        terminal::log(format!(
            "saved {} to {}",
            count(session.snapshot.reads.len(), "read"),
            self.file.display()
        ));
        Ok(if core.is_empty() { 0 } else { 3 })
    }
}

/// Asks for everything. The answers are not needed here: asking is what saves them.
fn survey(cluster: &Cluster) {
    for family in FAMILIES {
        family.rules.iter().for_each(|rule| drop(rule.run(cluster)));
        (family.foresee)(cluster);
    }
    cluster.sees_namespace(None).ok();
    cluster.get(local::host()).ok();
    cluster.get(nomad::namespaces()).ok();
    cluster.get(nomad::members()).ok();
    cluster.get(nomad::peers()).ok();
    cluster.get(nomad::autopilot()).ok();
    cluster.get(nomad::scheduler()).ok();
    cluster.get(nomad::deployments()).ok();
    cluster.get(nomad::reservations()).ok();
    cluster.find(nomad::certificate()).ok();
    cluster
        .get(nomad::volumes())
        .into_iter()
        .flatten()
        .for_each(|v| drop(cluster.get(nomad::volume(&v.id, &v.namespace))));
    cluster
        .get(nomad::plugins())
        .into_iter()
        .flatten()
        .for_each(|p| drop(cluster.get(nomad::plugin(&p.id))));
    for node in cluster.nodes().unwrap_or_default() {
        cluster.node(&node.id).ok();
    }
    for job in cluster.job_stubs().unwrap_or_default() {
        cluster.job(&job.into()).ok();
        cluster.get(nomad::job_evaluations(&job.id, &job.namespace)).ok();
    }
    for alloc in cluster.allocs().unwrap_or_default().iter().filter(|alloc| alloc.is_live()) {
        cluster.group_of(alloc).ok();
    }
    if let Ok(ours) = cluster.consul() {
        cluster.get(consul::members()).ok();
        cluster.get(consul::leader()).ok();
        cluster.get(consul::peers()).ok();
        cluster.get(consul::autopilot()).ok();
        ours.datacenters().ok();
        ours.service_names().into_iter().flatten().for_each(|name| drop(ours.instances(name)));
    }
}
