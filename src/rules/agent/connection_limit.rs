use super::for_each_agent;
use crate::model::agent::{Sign, Suspect};
use crate::model::config::Identity;
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::host::usage::Caller;
use crate::snapshot::{FailureKind, Limit, Product};

pub const RULE: Rule = Rule {
    id: "agent-connection-limit",
    title: "One address has all the connections that an agent allows it",
    fault: "An agent limits the HTTP and RPC connections from each IP address. Above the limit, \
        the agent answers 429 or closes the connection. Each key or service that a template \
        watches holds one connection, and all templates on a node share one address. So do all \
        hosts behind a NAT or a proxy. nclu counts the connections of an agent on this host.",
    not_a_fault: "An address that uses 90% of the limit is a note.",
    fix: "Raise `limits.http_max_conns_per_client` or `limits.rpc_max_conns_per_client`. Consul \
        applies the limit at a reload, and Nomad at a restart.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

const HTTP_KEY: &str = "limits.http_max_conns_per_client";
const RPC_KEY: &str = "limits.rpc_max_conns_per_client";
/// Fewer connections than this are no sign of a limit.
const MANY: u64 = 20;

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Vec<Fault> {
    let callers = agent.usage(cluster).map_or(&[][..], |usage| &usage.callers);
    let busiest = |is_port: &dyn Fn(u16) -> bool| callers.iter().find(|it| is_port(it.port));
    let http = busiest(&|port| agent.config.api_ports().contains(&port.into()));
    let rpc = busiest(&|port| agent.config.is_server() && port == agent.config.rpc_port());
    let faults = [(HTTP_KEY, http), (RPC_KEY, rpc)];
    faults
        .into_iter()
        .filter_map(|(key, caller)| check_limit(cluster, &agent, key, caller?))
        .collect()
}

fn check_limit<'s>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    key: &str,
    caller: &Caller,
) -> Option<Fault> {
    let Caller { ip, port, connections } = *caller;
    let is_http = key == HTTP_KEY;
    let failure = agent.api_failure(cluster).filter(|_| is_http && agent.has(Sign::NoAnswer));
    let failure = failure.filter(|it| it.kind == FailureKind::Failed);
    let is_named = failure.as_ref().is_some_and(|it| it.limit == Some(Limit::Connections));
    let (written, is_certain) = limit(agent, key);
    let is_near = written > 0 && connections * 10 >= written * 9;
    // The agent may run with another limit than its files have now, or than nclu can read.
    let has_other_limit = !is_certain && !is_near && failure.is_some() && connections >= MANY;
    let is_reached = match written {
        _ if is_named || has_other_limit || (is_near && failure.is_some()) => true,
        0 => false,
        _ => connections == written || (is_certain && connections > written),
    };
    let is_almost_reached = is_near && connections < written;
    if !is_reached && !is_almost_reached {
        return None;
    }
    let kind = if is_http { "HTTP" } else { "RPC" };
    let (severity, summary) = match is_reached {
        true => (Severity::Error, format!("refuses further {kind} connections from {ip}")),
        false => (Severity::Note, format!("will soon refuse {kind} connections from {ip}")),
    };
    let limit = match agent.config.get(key) {
        _ if has_other_limit => format!("the agent runs with {key} at about that number"),
        Some(_) => format!("{key} is {written}"),
        None => format!("{key} is {written} by default"),
    };
    let holders = agent.holders(cluster, caller);
    let of =
        holders.as_ref().map(|holders| format!(". They belong to {holders}")).unwrap_or_default();
    let mut fault = agent
        .fault(severity, summary)
        .cause(format!("{ip} has {connections} connections to port {port}, and {limit}{of}"))
        .seen("this host's sockets", format!("port {port} has {connections} connections from {ip}"))
        .with(failure, |fault, failure| fault.seen("nclu's own request", failure.reason))
        .written_in(agent, [key]);
    fault.subjects[0] = Subject::node(&agent.name).part(agent.product().program()).part(kind);
    let wanted =
        if has_other_limit { written.max(4 * connections) } else { 4 * written.max(connections) };
    let text = format!("unless a program leaks these connections, raise {key} to {wanted}");
    let edit = agent.steps().set(key, wanted);
    let fault = match agent.product() {
        Product::Nomad => fault.fix_and_restart(agent, text, [edit]),
        _ => fault.fix(Risk::Safe, text + ", and reload Consul").steps([edit, agent.hang_up()]),
    };
    let fault = if has_other_limit && !is_named { fault.likely() } else { fault };
    Some(fault.explains(
        is_reached.then(|| effects(cluster, agent, caller, is_http)).into_iter().flatten(),
    ))
}

/// The limit, where 0 is none, and whether the agent is known to run with it.
fn limit(agent: &Suspect, key: &str) -> (u64, bool) {
    let reported = match agent.identity {
        Identity::ConnectedConsul(own) => own.setting(key),
        Identity::ConnectedNomad(own) => own.settings.as_ref().and_then(|it| it.values.get(key)),
        _ => None,
    };
    let default = if agent.product() == Product::Consul && key == HTTP_KEY { 200 } else { 100 };
    let value = reported.or(agent.config.get(key).map(|it| &it.value));
    let is_certain =
        reported.is_some() || AgentSettings::of_files(&agent.name, agent.agent).is_complete();
    (value.map_or(default, |value| value.as_u64().unwrap_or(0)), is_certain)
}

fn effects<'s>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    caller: &Caller,
    is_http: bool,
) -> Vec<State> {
    let nodes = cluster.without_gaps(|| cluster.nodes()).into_iter().flatten();
    let nodes = nodes.filter(|node| node.address.parse() == Ok(caller.ip));
    match (is_http, agent.product()) {
        (true, Product::Consul) if agent.is_own(caller.ip) => agent.unusable(cluster),
        (true, _) => Vec::new(),
        (false, Product::Nomad) => nodes.flat_map(|node| agent.absence_of(&node.name)).collect(),
        (false, _) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the busiest address has this many connections to Consul's HTTP port.
    fn with_connections(name: &str, connections: u64) -> Fixture {
        let caller =
            serde_json::json!({"port": 8500, "ip": "127.0.0.1", "connections": connections});
        Fixture::recorded(name)
            .edit("agent usage?of=consul", |it| it["callers"] = vec![caller.clone()].into())
    }

    #[test]
    fn an_agent_that_closes_connections_explains_the_waiting_template() {
        let full = Fixture::recorded("limits-connections-8");
        full.fires(&RULE, &["is 40", "site.hcl:2", "nomad (pid"]);
        let findings = full.later(60).findings();
        assert_eq!(
            (findings[0].rule, findings[0].effects[0].rule),
            (RULE.id, "template-key-missing")
        );
    }

    #[test]
    fn an_agent_that_answers_is_judged_by_the_count() {
        let with = |connections| with_connections("limits-connections-7", connections);
        assert!(with(40).fires(&RULE, &["refuses further"]).is_problem());
        assert!(!with(37).fires(&RULE, &["will soon refuse"]).is_problem());
        with(30).silent(&RULE);
    }

    #[test]
    fn a_few_connections_do_not_explain_a_closed_connection() {
        assert!(with_connections("limits-connections-8", 3).faults(&RULE).is_empty());
    }
}
