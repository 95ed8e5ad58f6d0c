//! `nclu snapshot`

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::cli::session::{LARGEST_SNAPSHOT_MIB, SourceArgs};
use crate::cli::written::Kind;
use crate::cli::{files, terminal};
use crate::model::{Cluster, Scope};
use crate::rules::FAMILIES;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::{FailureKind, Outcome, Snapshot};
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
        Kind::Snapshot.ensure_may_replace(&self.file)?;
        let mut session = self.source.open()?;
        let (completeness, gaps) =
            session.ask(&Scope::default(), |cluster| (Completeness::of(cluster), cluster.gaps()));
        let mut core: Vec<_> =
            gaps.iter().filter(|(gap, _)| gap.core).map(|(gap, _)| &gap.failure.reason).collect();
        core.dedup();
        core.iter().for_each(|reason| {
            terminal::log(format!("warning: the snapshot is incomplete: {}", plain(reason)))
        });
        session.ensure_no_input(&self.file)?;
        if files::would_replace(&self.file)
            && holds_more(&self.file, &session.snapshot, completeness)?
        {
            terminal::log(format!(
                "warning: {} was not replaced: nclu could read less than that snapshot holds. \
                 To save this one, name another file",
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Completeness {
    /// No nodes, jobs or allocations.
    Empty,
    /// Something is missing that a verdict needs.
    Incomplete,
    Complete,
}

impl Completeness {
    fn of(cluster: &Cluster) -> Self {
        survey(cluster);
        if cluster.get_some(nomad::nodes()).is_err()
            && cluster.get_some(nomad::jobs()).is_err()
            && cluster.get_some(nomad::allocs()).is_err()
        {
            Self::Empty
        } else if cluster.gaps().iter().any(|(gap, _)| gap.core) {
            Self::Incomplete
        } else {
            Self::Complete
        }
    }

    /// The requests that count against a snapshot. For a complete one those are only the servers'
    /// failures: a dead node or a narrow token lasts, and must not stop every later snapshot.
    fn failures(self, snapshot: &Snapshot) -> impl Iterator<Item = &String> {
        let counts = move |key: &str, outcome: &Outcome| {
            let (Outcome::Unknown(failure) | Outcome::Partial(_, failure)) = outcome else {
                return false;
            };
            let asks_servers = key.split_once(" /v1/").is_some_and(|(product, route)| {
                ["nomad", "consul"].contains(&product) && !route.starts_with("client/")
            });
            match failure.kind {
                FailureKind::Skipped => false,
                FailureKind::Denied | FailureKind::Filtered => self != Self::Complete,
                _ => asks_servers,
            }
        };
        snapshot.reads.iter().filter(move |(key, it)| counts(key, it)).map(|(key, _)| key)
    }
}

/// Whether the snapshot in this file is more complete than the new one. Size does not tell, because
/// a cluster may shrink.
fn holds_more(file: &Path, new: &Snapshot, completeness: Completeness) -> Result<bool> {
    if completeness == Completeness::Complete && completeness.failures(new).next().is_none() {
        return Ok(false);
    }
    let Ok(earlier) = Snapshot::from_json(files::peek(file, LARGEST_SNAPSHOT_MIB)?) else {
        return Ok(false);
    };
    let missed = |by: &Snapshot, other: &Snapshot| {
        let is_answered = |key: &&String| {
            matches!(other.reads.get(*key), Some(Outcome::Known(_) | Outcome::Absent))
        };
        completeness.failures(by).filter(is_answered).count()
    };
    let order = Completeness::of(&Cluster::new(&earlier, &Scope::default())).cmp(&completeness);
    Ok(order.then_with(|| missed(new, &earlier).cmp(&missed(&earlier, new))) == Ordering::Greater)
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
