//! Looks outside a question's scope for the causes of its faults.

use std::collections::BTreeSet;

use super::reading::all_rules;
use super::{FEW_JOBS, Question, Session};
use crate::facts::{Cluster, Group, JobKey, Scope, Seen};
use crate::finding::{Fault, State};
use crate::model::placement::waits_for_disk;

/// Faults among which are all causes and effects of the faults in scope.
pub fn faults(session: &mut Session, question: &Question) -> Vec<Fault> {
    let scope = &question.scope;
    let has_many_jobs = |cluster: &Cluster| cluster.job_stubs().is_ok_and(|it| it.len() > FEW_JOBS);
    let is_worth_a_try = !scope.jobs.is_empty() && session.ask(scope, has_many_jobs);
    let nearby = is_worth_a_try.then(|| around_jobs(session, question)).flatten();
    nearby.unwrap_or_else(|| session.ask(&scope.widened(), all_rules))
}

/// The faults of the jobs, of their nodes, and of the servers and agents. `None` if one of the
/// causes may be somewhere else.
fn around_jobs(session: &mut Session, question: &Question) -> Option<Vec<Fault>> {
    let jobs = question.scope.jobs.clone();
    let scope = Scope { jobs, has_surroundings: true, ..question.scope.widened() };
    session.ask(&scope, |cluster| {
        if cluster.groups().any(is_named_by_others) {
            return None;
        }
        let (faults, searched) = (all_rules(cluster), Searched::of(cluster).ok()?);
        let own = faults.iter().filter(|fault| question.is_in_scope(fault)).cloned().collect();
        let related = question.with_relatives(own, &faults);
        let mut causes = related.iter().flat_map(|fault| &fault.caused_by);
        causes.all(|state| searched.covers(state)).then_some(faults)
    })
}

/// Whether a rule that goes through all plugins, volumes or services may report on the group.
fn is_named_by_others(group: Group) -> bool {
    group.volumes.values().any(|volume| volume.r#type == "csi")
        || group.tasks.iter().any(|task| task.csi_plugin.is_some())
        || group.all_services().any(|service| service.registered_name().is_none())
}

/// What the search around the jobs has looked at.
struct Searched {
    jobs: BTreeSet<JobKey>,
    nodes: BTreeSet<String>,
    /// Such a job can reveal a small disk on any node.
    has_job_waiting_for_disk: bool,
}

impl Searched {
    fn of(cluster: &Cluster) -> Seen<Self> {
        Ok(Self {
            jobs: cluster.job_stubs_in_scope().map(JobKey::from).collect(),
            nodes: BTreeSet::clone(&*cluster.nodes_of_jobs()?),
            has_job_waiting_for_disk: waits_for_disk(cluster)?,
        })
    }

    /// Whether the search finds every fault that explains this state.
    fn covers(&self, state: &State) -> bool {
        use State::*;
        match state {
            NoLeader(_) | SchedulingPaused(_) | ServerMissing(..) | ServersApart(_) => true,
            ServerNotVoting(..) | MemberFlaps(..) | DatacenterUnreachable(_) => true,
            AgentRefused(..) | AgentMissing(..) | AgentCannotStart(_) | AddressWrong(..) => true,
            CertificateRefused(_) | CatalogRefuses(_) | ConsulAgentDown(_) => true,
            NotDetected(..) | SettingMissing { .. } => true,

            NodeDown(id) | NodeFlaps(id) | NodeTakesNoWork(id) => self.nodes.contains(id),
            DiskFull(id) => self.nodes.contains(id) && !self.has_job_waiting_for_disk,
            FingerprintWrong(_) => false,

            Unplaced(group)
            | TasksCannotRun(group)
            | NotRunning(group)
            | ChecksCannotPass(group)
            | Unhealthy(group)
            | PortUnreachable(group, _)
            | TemplateBlocked(group)
            | TemplateFails(group)
            | VaultUnusable(group)
            | UsedServiceFails(group)
            | CannotStart(group, _) => self.jobs.contains(group.job()),

            // Any job on a node can show these.
            DriverDown { .. } | ConsulUnusable(_) | DnsBroken(_) | VaultOutOfReach(_) => false,
            ConsulDnsFails(_) | CatalogStale(_) => false,
            // Any job may provide these.
            ServiceDown(_) | ProxyUnconfigured(_) | PluginDown(_) | VolumeClaimed(_) => false,
            // Tokens are counted across all jobs.
            TokenLost(_) | TokenUnusable(_) | VaultTokenLost(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use itertools::Itertools;

    use super::*;
    use crate::engine::{Source, run_rules};
    use crate::rules::testing::{Fixture, recordings};

    #[test]
    fn the_search_around_a_job_finds_the_same_as_the_search_of_the_whole_cluster() {
        let (mut mistakes, mut with_cause_outside) = (Vec::new(), 0);
        for name in recordings() {
            let (snapshot, began) = (Fixture::recorded(&name).snapshot(), Instant::now());
            let session = &mut Session { source: Source::Snapshot, snapshot, reader: None, began };
            let (jobs, everywhere) = session.ask(&Scope::default(), |cluster| {
                (cluster.job_stubs_in_scope().map(JobKey::from).collect_vec(), all_rules(cluster))
            });
            for job in jobs {
                let question = Question::about(Scope { jobs: vec![job], ..Scope::default() });
                let Some(nearby) = around_jobs(session, &question) else { continue };
                let own = run_rules(session, &question, &[]).faults;
                let [narrow, whole] = [&nearby, &everywhere].map(|elsewhere| {
                    let faults = question.with_relatives(own.clone(), elsewhere);
                    faults.iter().map(|fault| format!("{fault:?}")).collect_vec()
                });
                with_cause_outside += usize::from(whole.len() > own.len());
                if narrow != whole {
                    mistakes.push(format!("{name}:\n{narrow:#?}\n{whole:#?}"));
                }
            }
        }
        assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
        assert!(with_cause_outside >= 5, "only {with_cause_outside} jobs have a cause outside");
    }
}
