//! The steps that a node goes through before it takes work, up to the first step that fails.

mod target;
#[cfg(test)]
mod tests;
mod work;

use itertools::Itertools;
use serde_json::json;

pub use target::{Target, local_clients};

use super::life::COLUMNS;
use crate::facts::{Cluster, Seen};
use crate::finding::{Fault, Graph, Kind, State, Subject, Table, View};
use crate::snapshot::nomad::NodeStub;
use crate::snapshot::{Failure, FailureKind, Product};
use crate::text::prose::{count, list, plain};
use work::Candidates;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Step {
    Running,
    Joined,
    Ready,
    Eligible,
    Drivers,
    ConsulAndVault,
    Room,
}

const STEPS: [(Step, &str); 7] = [
    (Step::Running, "running"),
    (Step::Joined, "joined"),
    (Step::Ready, "ready"),
    (Step::Eligible, "eligible"),
    (Step::Drivers, "drivers"),
    (Step::ConsulAndVault, "Consul and Vault"),
    (Step::Room, "room"),
];

/// With the lines of the column "because".
enum Outcome {
    Ok(Vec<String>),
    Failed(Vec<String>),
    NotSeen(&'static str),
}

impl Outcome {
    fn of(holds: bool, because: impl Into<String>) -> Self {
        if holds { Self::Ok(vec![because.into()]) } else { Self::Failed(vec![because.into()]) }
    }
}

struct Walk<'a> {
    cluster: &'a Cluster<'a>,
    target: &'a Target,
    faults: &'a [Fault],
    /// Read at the first step that needs the jobs.
    candidates: Option<Candidates<'a>>,
}

pub fn view(cluster: &Cluster, target: &Target, faults: &[Fault]) -> View {
    let mut walk = Walk { cluster, target, faults, candidates: None };
    let mut table = Table::new("node-life", "", COLUMNS);
    let (mut failed, mut explained_by, mut is_seen) = (None, Vec::new(), true);
    for (step, name) in STEPS {
        let outcome = walk.outcome(step).unwrap_or_else(|gap| {
            cluster.require(&gap);
            is_seen = false;
            Outcome::NotSeen("")
        });
        let has_problem = walk.at(step).any(|at| faults[at].is_problem());
        let (result, lines) = match outcome {
            Outcome::Failed(lines) => ("failed", lines),
            _ if has_problem => ("failed", Vec::new()),
            Outcome::Ok(lines) => ("ok", lines),
            Outcome::NotSeen(line) => ("not seen", vec![line.to_owned()]),
        };
        table.row([name, result, ""]);
        lines.iter().for_each(|line| table.line("because", line));
        if result == "failed" {
            (failed, explained_by) = (Some(name), walk.causes(step));
        }
        if failed.is_some() || !is_seen {
            break;
        }
    }
    for fault in &explained_by {
        table.line("because", format!("{} [{}]", fault.summary, fault.rule));
        // A text report does not show notes.
        if !fault.is_problem() {
            table.note(format!("Cause: {}.", fault.cause));
            table.note(format!("Fix: {}.", fault.fix.text));
            fault.fix.commands.iter().for_each(|command| table.note(format!("  {command}")));
        }
    }
    if target.id.is_none() && explained_by.is_empty() && is_seen {
        let failure = Failure::new(FailureKind::Other, "no rule has found the cause")
            .remedy("start the agent if it is stopped, and read its log");
        cluster.require(&cluster.mark_not_checked("why the agent has not joined", failure));
    }
    table.title = plain(walk.title(failed, is_seen));
    let fingerprints = explained_by.iter().map(|fault| fault.subjects[0].fingerprint(fault.rule));
    let node = json!({
        "name": plain(&target.name),
        "id": target.id.as_ref().map(plain),
        "failed_step": failed,
        "explained_by": fingerprints.unique().collect_vec(),
    });
    View { tables: vec![table], fields: [("node".to_owned(), node)].into_iter().collect() }
}

impl<'a> Walk<'a> {
    fn title(&self, failed: Option<&str>, is_seen: bool) -> String {
        let Target { name, id } = self.target;
        let Some(id) = id else { return format!("the Nomad client {name} on this host") };
        let node = format!("node {name} ({})", id.get(..8).unwrap_or(id));
        if failed.is_some() || !is_seen {
            return node;
        }
        let allocs = self.cluster.allocs_on(id).unwrap_or_default();
        let running = allocs.iter().filter(|alloc| alloc.is_running()).count();
        format!("{node} can take work, and runs {}", count(running, "allocation"))
    }

    fn outcome(&mut self, step: Step) -> Seen<Outcome> {
        let cluster = self.cluster;
        let listed = self.target.id.as_ref().map(|id| cluster.node_stub(id)).transpose()?.flatten();
        let node = match (step, listed) {
            (Step::Running, _) => return Ok(self.running(listed)),
            (_, Some(node)) => node,
            _ if cluster.is_cut_off() => {
                return Ok(Outcome::of(false, "no server answers the agent"));
            }
            _ => {
                return cluster
                    .nodes()
                    .map(|_| Outcome::of(false, "the servers do not list the node"));
            }
        };
        Ok(match step {
            Step::Running | Step::Joined => {
                Outcome::of(true, format!("{}, in datacenter {}", node.address, node.datacenter))
            }
            Step::Ready if node.is_ready() => Outcome::Ok(Vec::new()),
            Step::Ready => Outcome::of(false, format!("the status is {}", node.status)),
            Step::Eligible if node.drain => Outcome::of(false, "the node is draining"),
            Step::Eligible if !node.takes_work() => Outcome::of(false, "the node is ineligible"),
            Step::Drivers => self.drivers(node)?,
            Step::Eligible => self.candidates(node)?.pass(step),
            Step::ConsulAndVault => self.consul_and_vault(node)?,
            Step::Room => self.candidates(node)?.room(cluster, node)?,
        })
    }

    fn running(&self, listed: Option<&NodeStub>) -> Outcome {
        match self.target.on_this_host(self.cluster).map(|client| client.pid) {
            Some(Some(pid)) => Outcome::of(true, format!("process {pid} on this host")),
            _ if listed.is_some_and(|node| !node.is_down()) => {
                Outcome::of(true, "the servers get its heartbeats")
            }
            Some(None) => Outcome::of(false, "nclu finds no Nomad agent running on this host"),
            None => Outcome::NotSeen("to see this, run nclu as root on the node"),
        }
    }

    fn drivers(&mut self, node: &NodeStub) -> Seen<Outcome> {
        let drivers = self.cluster.node(&node.id)?.drivers.iter();
        let working = drivers.filter(|(_, it)| it.detected && it.healthy).map(|(name, _)| name);
        let working = working.sorted().collect_vec();
        let mut outcome = self.candidates(node)?.pass(Step::Drivers);
        match &mut outcome {
            Outcome::Ok(_) if working.is_empty() => {
                return Ok(Outcome::of(false, "no driver works"));
            }
            Outcome::Ok(lines) => lines.insert(0, list(working)),
            _ => {}
        }
        Ok(outcome)
    }

    /// A node needs neither product while no job does, so "ok" says what the node has detected.
    fn consul_and_vault(&mut self, node: &NodeStub) -> Seen<Outcome> {
        let details = self.cluster.node(&node.id)?;
        let mut outcome = self.candidates(node)?.pass(Step::ConsulAndVault);
        let states = [Product::Consul, Product::Vault].map(|product| {
            match details.attribute(&format!("{}.version", product.program())) {
                Some(version) => format!("{product} {version}"),
                None => format!("no {product}"),
            }
        });
        if let Outcome::Ok(lines) = &mut outcome {
            lines.insert(0, format!("the node detects {}", list(states)));
        }
        Ok(outcome)
    }

    fn candidates(&mut self, node: &NodeStub) -> Seen<&mut Candidates<'a>> {
        let known =
            self.candidates.take().map_or_else(|| Candidates::of(self.cluster, node), Ok)?;
        Ok(self.candidates.insert(known))
    }

    /// The step at which a fault stops this node, by the states that the fault explains.
    fn step_of(&self, fault: &Fault) -> Option<Step> {
        let steps = fault.explains.iter().filter_map(|state| {
            let (step, id) = match state {
                State::AgentCannotStart(id) => (Step::Running, id),
                State::NodeDown(id) | State::NodeFlaps(id) => (Step::Ready, id),
                State::NodeTakesNoWork(id) => (Step::Eligible, id),
                State::DriverDown { node, .. } => (Step::Drivers, node),
                State::ConsulUnusable(id) | State::NotDetected(id, _) => (Step::ConsulAndVault, id),
                State::DiskFull(id) | State::FingerprintWrong(id) => (Step::Room, id),
                _ => return None,
            };
            (self.target.id.as_ref() == Some(id)).then_some(step)
        });
        steps.reduce(|first, other| if other < first { other } else { first })
    }

    fn at(&self, step: Step) -> impl Iterator<Item = usize> {
        self.faults.iter().positions(move |fault| self.step_of(fault) == Some(step))
    }

    /// The root causes of the faults that explain a failed step. Until the node is ready, any
    /// problem of its agent or of the servers may be the cause.
    fn causes(&self, step: Step) -> Vec<&'a Fault> {
        let faults = self.faults;
        let is_of_agent = |fault: &Fault| {
            let subject = &fault.subjects[0];
            let is_about_it = match subject.kind {
                Kind::Node => self.cluster.scope.nodes.contains(&subject.name),
                kind => kind == Kind::File,
            } || fault.is_about(&Subject::cluster(Product::Nomad));
            match self.step_of(fault) {
                Some(own) => own <= Step::Ready,
                None => is_about_it && (fault.is_problem() || fault.unsettled),
            }
        };
        let symptoms = match step <= Step::Ready {
            true => faults.iter().positions(is_of_agent).collect_vec(),
            false => self.at(step).collect(),
        };
        let graph = Graph::new(faults);
        let causes = graph.with_causes(symptoms);
        let roots = graph.roots().into_iter().filter(|root| causes.contains(root));
        roots.map(|root| &faults[root]).collect()
    }
}
