//! The steps of a Consul agent on a host without Nomad, up to the first step that fails.

use serde_json::json;

use super::life::COLUMNS;
use crate::facts::{Cluster, Scope, Seen};
use crate::finding::{Fault, Graph, Kind, Subject, Table, View};
use crate::model::agent::is_outsider;
use crate::model::config;
use crate::model::quorum::Quorum;
use crate::snapshot::Product;
use crate::snapshot::endpoints::{consul, local};
use crate::text::prose::{count, plain};

pub struct Member {
    pub name: String,
    /// Only for an agent on this host: its process, if it runs.
    here: Option<Option<u32>>,
}

impl Member {
    /// The agent on this host comes first, because it may have taken the name of a member.
    pub fn named(cluster: &Cluster, typed: &str) -> Option<Self> {
        let host = cluster.without_gaps(|| cluster.get(local::host()));
        let here = host.into_iter().find_map(|host| {
            let mut agents = host.agents.iter().filter(|agent| agent.product == Product::Consul);
            agents.find_map(|agent| {
                let name = config::load(agent).text("node_name").unwrap_or(&host.name).to_owned();
                let here = Some(agent.process.as_ref().map(|process| process.pid));
                (name == typed || host.name == typed).then_some(Self { name, here })
            })
        });
        here.or_else(|| {
            let members = cluster.without_gaps(|| cluster.get_some(consul::members()));
            let is_listed = members.into_iter().flatten().any(|member| member.name == typed);
            (is_listed || is_outsider(cluster, typed))
                .then(|| Self { name: typed.to_owned(), here: None })
        })
    }

    /// The scope that has this agent's faults.
    pub fn scope(&self, scope: &Scope) -> Scope {
        let local_agents = self.here.iter().map(|_| Product::Consul).collect();
        Scope { local_agents, ..scope.widened() }
    }

    /// `None` for a stopped agent, whose files may have the fault.
    pub fn subject(&self) -> Option<Subject> {
        (self.here != Some(None)).then(|| Subject::node(&self.name))
    }

    pub fn view(&self, cluster: &Cluster, faults: &[Fault]) -> View {
        let title = format!("the Consul agent {}", self.name);
        let mut table = Table::new("member-life", plain(title), COLUMNS);
        let steps: [(_, &dyn Fn() -> _); 3] = [
            ("running", &|| Ok(self.running(cluster))),
            ("joined", &|| self.joined(cluster)),
            ("in the catalog", &|| self.in_catalog(cluster, faults)),
        ];
        let mut failed = None;
        for (step, outcome) in steps {
            match outcome() {
                Ok((holds, because)) => {
                    let result = holds.map_or("not seen", |it| if it { "ok" } else { "failed" });
                    table.row([step, result, &because]);
                    failed = (holds == Some(false)).then_some(step);
                }
                Err(gap) => {
                    cluster.require(&gap);
                    table.row([step, "not seen", ""]);
                    break;
                }
            }
            if failed.is_some() {
                break;
            }
        }
        let causes = if failed.is_some() { self.causes(faults) } else { Vec::new() };
        let mut explained_by = Vec::new();
        for fault in causes {
            table.line("because", format!("{} [{}]", fault.summary, fault.rule));
            explained_by.push(fault.subjects[0].fingerprint(fault.rule));
        }
        let name = plain(&self.name);
        let node =
            json!({"name": name, "id": null, "failed_step": failed, "explained_by": explained_by});
        View { tables: vec![table], fields: [("node".to_owned(), node)].into_iter().collect() }
    }

    fn running(&self, cluster: &Cluster) -> Outcome {
        match self.here {
            Some(Some(pid)) => (Some(true), format!("process {pid} on this host")),
            Some(None) => (Some(false), "nclu finds no Consul agent running on this host".into()),
            None if self.status(cluster).is_ok_and(|it| it == Some("alive")) => {
                (Some(true), "the other members get its answers".into())
            }
            None => (None, "to see this, run nclu as root on the agent's host".into()),
        }
    }

    fn joined(&self, cluster: &Cluster) -> Seen<Outcome> {
        let own = cluster.get(consul::agent()).ok().filter(|it| it.config.node_name == self.name);
        if own.is_some_and(|own| own.stats.consul.known_servers.as_deref() == Some("0")) {
            return Ok((Some(false), "the agent knows no server".into()));
        }
        Ok(match self.status(cluster)?.filter(|_| !is_outsider(cluster, &self.name)) {
            Some(status) => (Some(status == "alive"), format!("the member's status is {status}")),
            None => (Some(false), "the servers' gossip pool does not have the agent".into()),
        })
    }

    fn in_catalog(&self, cluster: &Cluster, faults: &[Fault]) -> Seen<Outcome> {
        let is_well = !self.causes(faults).iter().any(|fault| fault.is_problem());
        Ok(match cluster.find(consul::node(&self.name, ""))? {
            Some(entry) => (Some(is_well), count(entry.services.len(), "service")),
            None => (Some(false), "the catalog has no such node".into()),
        })
    }

    fn status<'a>(&self, cluster: &'a Cluster) -> Seen<Option<&'a str>> {
        let members = Quorum { cluster, product: Product::Consul, has_leader: true }.members()?;
        Ok(members.into_iter().find(|it| it.name == self.name).map(|it| it.status))
    }

    /// The root causes of the agent's own faults. A failing service is no fault of its agent.
    fn causes<'a>(&self, faults: &'a [Fault]) -> Vec<&'a Fault> {
        let own = (0..faults.len()).filter(|&at| {
            let subject = &faults[at].subjects[0];
            subject.whole() == Subject::node(&self.name)
                || (subject.kind == Kind::File && self.here == Some(None))
        });
        let graph = Graph::new(faults);
        let causes = graph.with_causes(own);
        graph.roots().into_iter().filter(|it| causes.contains(it)).map(|it| &faults[it]).collect()
    }
}

/// Whether the step holds, if that can be seen, and why.
type Outcome = (Option<bool>, String);

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::rules::{self, testing::Fixture};

    fn last_row(recording: &str, typed: &str) -> Option<String> {
        Fixture::recorded(recording).ask(|cluster| {
            let faults = rules::all().flat_map(|rule| rule.run(cluster)).collect_vec();
            let view = Member::named(cluster, typed)?.view(cluster, &faults);
            Some(view.tables[0].rows.last()?.values().join(" | "))
        })
    }

    #[test]
    fn stops_at_the_first_step_that_fails() {
        assert_eq!(last_row("consul-alone-1", "app-1").unwrap(), "in the catalog | ok | 1 service");
        let row = last_row("joining-consul-7", "worker-1").unwrap();
        assert!(
            row.starts_with("joined | failed") && row.contains("[gossip-key-mismatch]"),
            "{row}"
        );
        assert_eq!(last_row("consul-alone-1", "stranger"), None);
    }
}
