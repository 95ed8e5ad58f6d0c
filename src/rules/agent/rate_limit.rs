use super::for_each_agent;
use crate::model::agent::{Suspect, connected_suspect};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, Limit, Product};

pub const RULE: Rule = Rule {
    id: "consul-rate-limit",
    title: "A Consul agent refuses requests, because of its rate limit",
    fault: "`limits.rpc_rate` limits the calls that an agent sends to the servers. From Consul \
        1.15, `limits.request_limits` limits the calls that a server accepts. Above the rate, the \
        agent answers 429, and templates, DNS lookups and registrations fail.",
    not_a_fault: "A rate limit that refuses nothing. A 429 from a proxy.",
    fix: "Raise the rate and reload Consul, or slow down the program that sends the requests.",
    check: |cluster| {
        let here = for_each_agent(cluster, check_local);
        Ok(if here.is_empty() { check_connected(cluster).into_iter().collect() } else { here })
    },
};

const RATE_KEY: &str = "limits.rpc_rate";
const MODE_KEY: &str = "limits.request_limits.mode";
const RATE_KEYS: [&str; 2] = [RATE_KEY, "limits.rpc_max_burst"];
const SERVER_KEYS: [&str; 3] =
    [MODE_KEY, "limits.request_limits.read_rate", "limits.request_limits.write_rate"];

fn check_local<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let rate = agent.config.get(RATE_KEY).and_then(|it| it.value.as_f64()).filter(|it| *it > 0.0);
    let (cause, keys) = match rate {
        Some(rate) => (rate_cause(rate), &RATE_KEYS[..]),
        None if agent.config.text(MODE_KEY) == Some("enforcing") => {
            ("the requests exceed a rate in limits.request_limits".to_owned(), &SERVER_KEYS[..])
        }
        None => return None,
    };
    let agent = agent.with_log(cluster);
    let refusal = refusal(cluster).filter(|_| agent.is_connected);
    let logged = agent.ongoing(cluster, &[ErrorKind::RateLimited]);
    let fault = (refusal.is_some() || logged.is_some())
        .then(|| agent.fault(Severity::Error, "refuses requests, because of its rate limit"))?
        .cause(cause)
        .with(refusal, |fault, refusal| fault.seen(consul::leader(), refusal.reason))
        .with(logged, |fault, logged| fault.logged_by(&agent, logged))
        .written_in(&agent, keys)
        .fix(Risk::Safe, edit(keys[0]))
        .step(match rate {
            Some(_) => agent.steps().remove(RATE_KEY),
            None => agent.steps().set(MODE_KEY, "permissive"),
        })
        .step(agent.hang_up());
    Some(fault.explains(agent.unusable(cluster)))
}

/// For an agent on another host, or for a limit that is set on the servers.
fn check_connected(cluster: &Cluster) -> Option<Fault> {
    let refusal = refusal(cluster)?;
    let agent = cluster.without_gaps(|| cluster.get(consul::agent()))?;
    let name = &agent.config.node_name;
    let fault = Fault::error(
        Subject::node(name).part(Product::Consul.program()),
        format!("the Consul agent {name} refuses requests, because of a rate limit"),
    )
    .also([Subject::cluster(Product::Consul)])
    .seen(consul::leader(), &refusal.reason);
    let rate = agent.debug_config.rpc_rate.filter(|rate| *rate > 0.0 && *rate < f64::MAX);
    let steps = AgentSteps::named(cluster, Product::Consul, name);
    Some(match rate {
        Some(rate) => fault
            .cause(rate_cause(rate))
            .seen(consul::agent(), format!("{RATE_KEY} is {rate}"))
            .fix(Risk::Safe, format!("on {name}, {}", edit(RATE_KEY)))
            .steps([steps.remove(RATE_KEY), steps.reload()]),
        None if refusal.limit == Some(Limit::Unnamed) => return None,
        None => fault
            .cause_not_found("the agent answers that a rate limit is exceeded", [RATE_KEY])
            .fix(Risk::Safe, format!("run nclu on {name} and on a server, to find the limit"))
            .step(Step::look(["nclu", "config", "--agent", "consul"]).on(steps.place)),
    })
}

/// Only the request for the leader counts. nclu sends that request among its first, so nclu's own
/// requests have not used up the rate.
fn refusal(cluster: &Cluster) -> Option<Failure> {
    let is_in_use = cluster.snapshot.connection.consul_named || cluster.uses_consul();
    let runs_here = || connected_suspect(cluster, Product::Consul).is_some();
    let failure = || cluster.without_gaps(|| Ok(cluster.get(consul::leader()).err()));
    let unknown = (is_in_use || runs_here()).then(failure)???;
    Some(unknown.failure().clone())
        .filter(|it| matches!(it.limit, Some(Limit::Rate | Limit::Unnamed)))
}

fn rate_cause(rate: f64) -> String {
    format!("{RATE_KEY} lets the agent send only {rate} calls a second to the servers")
}

fn edit(key: &str) -> String {
    let key = key.trim_end_matches(".mode");
    format!("unless a program sends too many requests, raise or lift {key}, and reload Consul")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: nclu has none of the agent's files, as on another host.
    fn without_files() -> Fixture {
        Fixture::recorded("limits-rate-1")
            .edit("host agents", |host| host["agents"][0]["files"] = serde_json::json!([]))
    }

    #[test]
    fn a_refused_request_names_the_rate_from_any_host() {
        Fixture::recorded("limits-rate-1").fires(&RULE, &["only 0.01 calls", "consul.hcl:"]);
        without_files().fires(&RULE, &["only 0.01 calls", "on worker-1"]);
    }

    /// Edited: the agent has no rate limit.
    #[test]
    fn a_429_alone_may_come_from_a_proxy() {
        without_files()
            .edit("consul /v1/agent/self", |it| it["DebugConfig"]["RPCRateLimit"] = (-1).into())
            .silent(&RULE);
    }

    /// Written from Consul's source: the agent has the limit of Consul 1.15 in this mode.
    #[test]
    fn request_limits_count_only_when_they_are_enforced() {
        let in_mode = |mode: &str| {
            let limits = format!("request_limits {{ mode = \"{mode}\", read_rate = 1 }}");
            Fixture::recorded("limits-rate-1")
                .edit("consul /v1/agent/self", |it| it["DebugConfig"]["RPCRateLimit"] = (-1).into())
                .running(Product::Consul, "1.15.4")
                .with_file("/etc/consul.d/z.hcl", &format!("limits {{ rpc_rate = -1, {limits} }}"))
        };
        in_mode("enforcing").fires(&RULE, &["limits.request_limits", "z.hcl:1"]);
        assert!(in_mode("permissive").faults(&RULE).is_empty());
    }
}
