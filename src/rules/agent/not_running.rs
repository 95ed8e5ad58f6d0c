use crate::model::agent::{Suspect, stopped_agents};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "agent-not-running",
    title: "The agent that `nclu why` is asked about is not running on this host",
    fault: "This host has the agent's files, no process of the agent runs, and no log shows a \
        failed start. The agent was stopped, was killed or was never started.",
    not_a_fault: "Any other question than `nclu why` with the name of this host, because the files \
        may be left from an agent that nobody needs.",
    fix: "Start the agent.",
    check: |cluster| {
        let is_asked = |it: &Suspect| cluster.scope.local_agents.contains(&it.product());
        let agents = (!cluster.scope.local_agents.is_empty()).then(|| stopped_agents(cluster));
        Ok(agents.into_iter().flatten().filter(is_asked).filter_map(|it| check(&it)).collect())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Product;

    fn asked(mut fixture: Fixture) -> Fixture {
        fixture.scope.local_agents = vec![Product::Nomad];
        fixture
    }

    #[test]
    fn a_stopped_agent_is_a_fault_only_when_it_is_asked_about() {
        let stopped = Fixture::recorded("start-failed-1").logging("client: heartbeat: EOF");
        assert!(stopped.faults(&RULE).is_empty());
        asked(stopped).fires(&RULE, &["is not running", "/etc/nomad.d"]);
        assert!(asked(Fixture::recorded("start-failed-1")).faults(&RULE).is_empty());
    }
}
