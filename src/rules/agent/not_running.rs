use super::for_each_agent;
use crate::model::agent::{Suspect, stopped_agents};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "agent-not-running",
    title: "An agent of this host is not running",
    fault: "This host has the agent's files, no process of the agent runs, and no log shows a \
        failed start. The agent was stopped, was killed or was never started. Or a signal has \
        paused its process.",
    not_a_fault: "Files that may be left from an agent that nobody needs. The agent counts only if \
        `nclu why` names this host, or if nclu's address leads to the agent and the agent has \
        logged within the last hour.",
    fix: "Start the agent.",
    check: |cluster| {
        let is_asked = |it: &Suspect| cluster.scope.local_agents.contains(&it.product());
        let counts =
            |it: &Suspect| is_asked(it) || (it.is_connected && it.has_logged_lately(cluster));
        let agents = (!cluster.scope.is_about_jobs()).then(|| stopped_agents(cluster));
        let stopped = agents.into_iter().flatten().filter(counts).filter_map(|it| check(&it));
        Ok(stopped.chain(for_each_agent(cluster, paused)).collect())
    },
};

fn check(agent: &Suspect) -> Option<Fault> {
    if agent.failed_start().is_some() || agent.is_invalid() {
        return None;
    }
    let files = list(&agent.agent.paths);
    let fault = agent
        .fault(Severity::Error, "is not running")
        .cause_not_found(
            "no process of the agent runs",
            ["a mistake in its files"].into_iter().chain(agent.log.map(|_| "a failed start")),
        )
        .seen("this host", format!("no process reads {files}"))
        .fix(Risk::Safe, format!("start {}", agent.product()))
        .steps([agent.show_log(), agent.restart()])
        .caused_by([State::AgentRefused(agent.product(), agent.name.clone())])
        .explains(agent.absence());
    Some(fault)
}

fn paused(cluster: &Cluster, agent: Suspect) -> Option<Fault> {
    agent.agent.process.as_ref().filter(|process| process.is_paused)?;
    let (product, pid) = (agent.product(), agent.pid());
    let fault = agent
        .kept_out("is paused")
        .cause(format!("a signal such as SIGSTOP or Ctrl-Z has paused {product}'s process"))
        .seen("this host", format!("process {pid} has the state T"))
        .fix(Risk::Safe, "let the process continue")
        .step(agent.run(Risk::Safe, ["kill", "-CONT", &pid]))
        .explains(agent.unusable(cluster));
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Product;

    fn asked(mut fixture: Fixture) -> Fixture {
        fixture.scope.local_agents = vec![Product::Nomad];
        fixture
    }

    /// Edited: the agent logged no failed start, and in the second case nothing for a long time.
    #[test]
    fn a_stopped_agent_is_a_fault_if_it_ran_lately_or_is_asked_about() {
        let stopped = || Fixture::recorded("start-failed-1").logging("client: heartbeat: EOF");
        stopped().fires(&RULE, &["is not running"]);
        let stopped =
            stopped().edit("agent log?", |log| log["last_written"] = "2020-01-01T00:00:00Z".into());
        assert!(stopped.faults(&RULE).is_empty());
        asked(stopped).fires(&RULE, &["is not running", "/etc/nomad.d"]);
        assert!(asked(Fixture::recorded("start-failed-1")).faults(&RULE).is_empty());
    }

    /// Edited: the process of the Nomad agent has the state T.
    #[test]
    fn a_paused_agent_is_named_with_its_process() {
        let running = || Fixture::recorded("sweep-89274747");
        assert!(running().faults(&RULE).is_empty());
        running()
            .edit_agent(Product::Nomad, |agent| agent["process"]["is_paused"] = true.into())
            .fires(&RULE, &["is paused", "kill -CONT"]);
    }
}
