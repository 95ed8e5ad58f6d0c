//! The steps that several rules give for a group that cannot be placed.

use std::fmt::Display;

use super::prelude::*;
use super::unplaced::UnmetNeed;
use crate::model::settings::is_on_this_host;
use crate::snapshot::nomad::Node;

impl UnmetNeed<'_> {
    /// The steps of `change` and a restart, on as many blamed clients as the group needs.
    pub fn on_clients<S: IntoIterator<Item = Step>>(
        &self,
        change: impl Fn(&AgentSteps, &Node) -> S,
    ) -> Vec<Step> {
        let mut rows: Vec<_> = self.blame.nodes.iter().map(|(row, _)| row).collect();
        rows.sort_by_key(|row| !is_on_this_host(self.cluster, &row.id));
        rows.truncate(self.placement.demand.wanted.unwrap_or(usize::MAX));
        let steps = |node: &Node| {
            let agent = AgentSteps::of_node(self.cluster, &node.id, &node.name);
            change(&agent, node).into_iter().chain([agent.restart()])
        };
        rows.iter().filter_map(|row| self.cluster.node_if_read(&row.id)).flat_map(steps).collect()
    }

    /// Like `on_clients`, for a change that nclu can only describe.
    pub fn by_hand_on_clients(&self, text: impl Display) -> Vec<Step> {
        self.on_clients(|agent, _| [Step::by_hand(Risk::Safe, &text).on(agent.place.clone())])
    }

    /// For a change that does not wake a blocked evaluation. Nomad evaluates a system job whenever
    /// a node registers.
    pub fn evaluating(&self, after: Option<Step>) -> Vec<Step> {
        let (job, key) = (self.group.job, self.group.job_key());
        let evaluate = Step::run(Risk::Safe, key.command(&["job", "eval"], &["-detach", &key.id]));
        let steps = after.into_iter().chain([evaluate.to("make Nomad place the job now")]);
        steps.filter(|_| !job.proposed && !job.is_system()).map(|it| it.retrying(job)).collect()
    }

    /// The edit with which Nomad replaces allocations, instead of adding a canary first.
    pub fn without_canaries(&self, fault: Fault) -> Fault {
        // Nomad rejects auto_promote without a canary.
        let settings = match self.group.update.as_ref().is_some_and(|it| it.auto_promote) {
            true => json!({"canary": 0, "auto_promote": false}),
            false => json!({"canary": 0}),
        };
        let path = format!("{}/Update", self.group.path());
        fault.edit_job(self.group.job, &path, Edit::set(settings))
    }

    /// The edit that lowers the count to what the nodes take, so that what runs keeps running.
    pub fn with_count_that_fits(&self, fault: Fault) -> Fault {
        if self.placement.demand.canaries {
            return self.without_canaries(fault);
        }
        let wanted = self.placement.demand.wanted;
        let missing = wanted.map(|wanted| wanted.saturating_sub(self.placement.room()));
        let fitting = missing.and_then(|missing| self.group.count.checked_sub(missing));
        fault.with(fitting.filter(|count| *count > 0), |fault, count| {
            fault.edit_job(self.group.job, &self.group.path(), Edit::set(json!({"count": count})))
        })
    }
}
