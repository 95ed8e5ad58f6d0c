use super::for_each_agent;
use crate::model::agent::{Sign, Suspect, evidence, suspects};
use crate::model::config::Identity;
use crate::parse::error::ErrorKind::*;
use crate::parse::error::agent_log::Activity;
use crate::rules::identity::consul_steps::create_policy;
use crate::rules::prelude::*;
use crate::rules::registry::acl_steps::SECRET_ID;
use crate::snapshot::consul::Node;
use crate::snapshot::{Product, Time};

pub const RULE: Rule = Rule {
    id: "agent-token-refused",
    title: "Consul refuses the token of an agent",
    fault: "A Consul agent updates its own node with its agent token, which needs `node:write`. \
        Without that, the catalog keeps old data for the node. A Nomad client detects Consul with \
        `consul.token`, which needs `agent:read`. From another host, nclu sees that a member has \
        sent no network coordinate. That is a warning if the member's node has no update either, \
        and still has none after up to 10 seconds.",
    not_a_fault: "A token that is set through the API soon after the agent starts. A member that \
        joined less than a minute ago has no coordinate yet.",
    fix: "Create a token for the node, and set it as the agent's token.",
    check: |cluster| {
        let elsewhere = for_each::cluster(cluster, |it| it.optionally(|| check_members(it)))?;
        Ok([for_each_agent(cluster, check), elsewhere].concat())
    },
};

/// The first of these that is set is the token for an agent's own calls.
const TOKEN_KEYS: [&str; 4] =
    ["acl.tokens.agent", "acl_agent_token", "acl.tokens.default", "acl_token"];
const NEW_SECRET: &str = "the SecretID of the new token";
const NOMAD_RULES: &str = "agent_prefix \"\" { policy = \"read\" } \
    node_prefix \"\" { policy = \"write\" } service_prefix \"\" { policy = \"write\" }";
/// In a larger cluster, a new agent may put off its first update for longer than nclu waits.
const MAX_MEMBERS: usize = 500;

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    match agent.product() {
        Product::Nomad => check_nomad(cluster, &agent),
        // A token that is deleted later fails no sign of life.
        _ if agent.config.is_on("acl.enabled") => check_consul(cluster, &agent.with_log(cluster)),
        _ => check_consul(cluster, &agent),
    }
}

fn check_consul<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let refusals = agent.errors(Activity::Rpc).filter(|logged| {
        logged.error.is(OwnUpdateFailed)
            && logged.error.is_any(&[UpdateBlocked, UnknownToken, PermissionDenied])
    });
    let refusals = Vec::from_iter(refusals);
    let (logged, is_repeated) = (*refusals.first()?, refusals.len() > 1 || refusals[0].repeats > 0);
    // An agent sends its coordinate every 15 to 30 seconds, and logs nothing when that works again.
    let is_over = |time| agent.host.age(Time(time), cluster.snapshot).as_secs() > 35;
    if agent.signs.is_empty() && (!is_repeated || logged.time.is_none_or(is_over)) {
        return None;
    }
    let key = TOKEN_KEYS.into_iter().find(|key| agent.config.get(key).is_some());
    let saved = agent.files(cluster).and_then(|files| files.saved_token_file.as_ref());
    let token = match (saved, key) {
        (Some(file), _) => format!("the token in {file}, which overrides acl.tokens.agent"),
        (None, Some(key)) => format!("the token in {key}"),
        (None, None) => "the agent token".to_owned(),
    };
    let cause = match () {
        _ if logged.error.is(AnonymousToken) => "the agent runs without acl.tokens.agent, and the \
            anonymous token may not update the agent's node"
            .to_owned(),
        _ if logged.error.is(UnknownToken) => format!("the servers do not know {token}"),
        _ => format!("no policy gives node:write on {} to {token}", agent.name),
    };
    let datacenter = match agent.identity {
        Identity::ConnectedConsul(own) => &own.config.datacenter,
        _ => agent.config.text("datacenter").unwrap_or("dc1"),
    };
    let create = create_token(&agent.name, datacenter);
    let in_files = agent.steps().ask(TOKEN_KEYS[0], SECRET_ID, NEW_SECRET);
    // With auto_encrypt, the agent opens no port until the servers have accepted its token.
    let is_closed = agent.has(Sign::NoAnswer);
    let set = agent.consul_command(Risk::Safe, &["acl", "set-agent-token"], &["agent", SECRET_ID]);
    let set = set.to("give the token to the agent").blank(SECRET_ID, NEW_SECRET);
    let steps = match () {
        _ if is_closed => vec![create, in_files, agent.restart()],
        _ if agent.config.is_on("acl.enable_token_persistence") => vec![create, set],
        _ => vec![create, in_files.to("for the next start"), set],
    };
    let fault = agent
        .fault(Severity::Warning, "may not update its own node in the catalog")
        .cause(cause)
        .logged_by(agent, logged)
        .written_in(agent, [key.unwrap_or("acl.enabled")])
        .fix(Risk::Safe, "create a token for this node, and set it as the agent token")
        .steps(steps)
        .note_while(agent.is_fresh(cluster))
        .caused_by([State::CatalogRefuses(agent.name.clone())])
        .explains([State::CatalogStale(agent.name.clone())]);
    Some(if is_closed { fault.explains(agent.absence()) } else { fault })
}

fn create_token(node: &str, datacenter: &str) -> Step {
    let identity = format!("{node}:{datacenter}");
    Step::run(Risk::Safe, ["consul", "acl", "token", "create", "-node-identity", &identity])
        .to("create a token for the node")
}

fn check_nomad(cluster: &Cluster, agent: &Suspect) -> Option<Fault> {
    const KEY: &str = "consul.token";
    let logged = agent.error(&[Activity::Consul], &[UnknownToken, PermissionDenied])?;
    // A Consul agent without servers denies every token.
    let is_cut_off = |it: &Suspect| it.product() == Product::Consul && it.is_cut_off();
    if !agent.has(Sign::NotDetected(Product::Consul))
        || suspects(cluster).ok()?.iter().any(is_cut_off)
    {
        return None;
    }
    let cause = match agent.config.get(KEY) {
        _ if logged.error.is(UnknownToken) => format!("Consul does not know the token in {KEY}"),
        Some(_) => format!("the token in {KEY} does not have agent:read"),
        None => format!("Nomad's files set no {KEY}, and Consul denies Nomad's requests"),
    };
    let text = format!("set {KEY} to a token with agent:read, node:write and service:write");
    let policy = format!("nomad-agent-{}", agent.name.replace('.', "-"));
    let steps = [
        create_policy(&policy, NOMAD_RULES),
        Step::run(Risk::Safe, ["consul", "acl", "token", "create", "-policy-name", &policy])
            .to("create a token with that policy"),
        agent.steps().ask(KEY, SECRET_ID, NEW_SECRET),
    ];
    let fault = agent
        .fault(Severity::Warning, "cannot use Consul, which refuses its token")
        .note_while(agent.is_fresh(cluster))
        .cause(cause)
        .logged_by(agent, logged)
        .written_in(agent, [KEY])
        .fix_and_restart(agent, text, steps)
        .explains(agent.without(Product::Consul));
    Some(fault)
}

/// For the members whose log nclu has not read.
fn check_members(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let denies =
        cluster.consul_agent_if_read().is_some_and(|it| it.debug_config.denies_by_default());
    let coordinates = if denies { evidence(cluster, consul::coordinates)? } else { None };
    // With disable_coordinates, no member has one.
    let Some(coordinates) = coordinates.filter(|listed| !listed.is_empty()) else {
        return Ok(Vec::new());
    };
    let local = suspects(cluster)?;
    let read = local.iter().filter(|it| it.product() == Product::Consul && it.log.is_some());
    let known: std::collections::HashSet<_> =
        coordinates.iter().map(|it| &it.node).chain(read.map(|it| &it.name)).collect();
    let members = cluster.get(consul::members())?;
    let silent = members.iter().filter(|it| it.is_alive() && !known.contains(&it.name));
    let faults = silent.map(|member| {
        let name = &member.name;
        let subject = Subject::node(name).part("consul");
        let fault = match members.len() <= MAX_MEMBERS && stays_unsynced(cluster, name) {
            true => {
                Fault::warning(subject, format!("the Consul agent {name} does not update its node"))
                    .merge(
                        true,
                        "the Consul agents {names} do not update their nodes in the catalog",
                    )
                    .cause("the agent has no agent token with node:write")
                    .seen(consul::nodes(""), format!("only the leader has written the node {name}"))
                    .explains([State::CatalogStale(name.clone())])
            }
            false => Fault::note(
                subject,
                format!("the Consul agent {name} has sent no coordinate"),
            )
            .merge(false, "the Consul agents {names} have sent no update of their coordinates")
            .cause("unless the agent has just joined, its agent token does not have node:write"),
        };
        let seen = format!("does not list {name}");
        let fault = fault.likely().same_cause(()).seen(consul::coordinates(), seen);
        fault.caused_by([State::CatalogRefuses(name.clone())]).look_on(name, "")
    });
    Ok(faults.collect())
}

/// The leader writes a new member's node, and the agent adds its own data within seconds.
fn stays_unsynced(cluster: &Cluster, name: &str) -> bool {
    let is_unsynced = |nodes: Seen<Option<&Vec<Node>>>| {
        let mut nodes = nodes.into_iter().flatten().flatten();
        nodes.any(|node| node.name == name && node.is_synced_by_agent() == Some(false))
    };
    is_unsynced(evidence(cluster, || consul::nodes("")))
        && is_unsynced(evidence(cluster, consul::nodes_later))
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::rules::testing::Fixture;

    fn without_token() -> Fixture {
        Fixture::recorded("joining-consul-secured-6")
    }

    #[test]
    fn the_error_shows_whether_the_token_is_unset_unknown_or_too_narrow() {
        without_token().fires(&RULE, &["anonymous token", "-node-identity worker-1:dc1"]);
        without_token()
            .logging("agent: Coordinate update blocked by ACLs")
            .fires(&RULE, &["node:write"]);
        without_token()
            .logging("agent: Coordinate update error: error=\"ACL not found\"")
            .edit("agent data?", |files| files["saved_token_file"] = "/a/acl-tokens.json".into())
            .fires(&RULE, &["do not know the token in /a/acl-tokens.json"]);
    }

    #[test]
    fn the_token_of_another_caller_is_not_the_agents() {
        let entry = "agent.client: RPC failed to server: method=KVS.Get error=\"ACL not found\"";
        assert!(without_token().logging(entry).faults(&RULE).is_empty());
    }

    /// Edited: nclu runs on another host.
    #[test]
    fn from_another_host_a_missing_coordinate_is_a_note() {
        let remote =
            without_token().edit("host agents", |host| host["agents"] = serde_json::json!([]));
        assert!(!remote.fires(&RULE, &["run nclu on worker-1"]).is_problem());
    }

    /// Edited: the node has not detected Consul.
    #[test]
    fn nomads_token_may_be_unknown_to_consul() {
        Fixture::recorded("nomad-links-4")
            .edit("nomad /v1/node/", |node| node["Attributes"] = serde_json::json!({}))
            .logging("client.fingerprint_mgr.consul: failed: error=\"403 (ACL not found)\"")
            .fires(&RULE, &["does not know the token in consul.token"]);
    }

    /// Edited: nclu runs on another host, and the node has this meta some seconds later.
    #[test]
    fn from_another_host_a_node_that_stays_without_an_update_is_a_warning() {
        let then = |meta: serde_json::Value| {
            let nodes = |meta| serde_json::json!([{"Node": "worker-1", "Meta": meta}]);
            without_token()
                .edit("host agents", |host| host["agents"] = serde_json::json!([]))
                .answer(consul::nodes(""), nodes(serde_json::Value::Null))
                .answer(consul::nodes_later(), nodes(meta))
                .fires(&RULE, &["run nclu on worker-1"])
        };
        assert!(then(serde_json::Value::Null).is_problem());
        assert!(!then(serde_json::json!({"consul-network-segment": ""})).is_problem());
    }

    /// Edited: the agent has a coordinate, and has logged its error again so many seconds ago.
    #[test]
    fn a_token_that_is_deleted_later_counts_while_the_agent_logs_the_error() {
        let logged = |seconds| {
            let fixture = without_token();
            let host = crate::snapshot::endpoints::local::host;
            let now = fixture.ask(|cluster| cluster.get(host()).unwrap().read_at.unwrap().0);
            let time = serde_json::json!(now - jiff::SignedDuration::from_secs(seconds));
            let coordinates = serde_json::json!([{"Node": "server"}, {"Node": "worker-1"}]);
            fixture
                .answer(consul::coordinates(), coordinates)
                .logging("agent: Coordinate update error: error=\"ACL not found\"")
                .edit("agent log?", |log| {
                    (log["errors"][0]["time"], log["errors"][0]["repeats"]) =
                        (time.clone(), 1.into())
                })
        };
        logged(20).fires(&RULE, &["do not know"]);
        assert!(logged(60).faults(&RULE).is_empty());
    }
}
