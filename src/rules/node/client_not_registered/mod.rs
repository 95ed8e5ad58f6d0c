mod in_consul;

use std::net::IpAddr;

use jiff::SignedDuration;

use crate::finding::Confidence;
use crate::model::agent::{Suspect, connected_suspect, first_server, suspects};
use crate::model::config;
use crate::model::config::{NOMAD_RPC_PORT, local_agents};
use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::with_next_step;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::network::Reach;
use crate::snapshot::nomad::Agent;
use crate::text::prose::socket;

pub const RULE: Rule = Rule {
    id: "client-not-registered",
    title: "A client agent cannot reach any server",
    fault: "The agent reports itself as healthy, but no server responds to it. nclu compares the \
        port in `servers`, the region and the TLS setting with those of a server. It also looks \
        for a strict `client_introduction`, which refuses a new client without a token. The \
        servers do not know about this client. nclu finds the fault when it runs on the \
        client's machine or talks to the client agent, or if Consul lists the client.",
    not_a_fault: "An agent that has just started.",
    fix: "Use the servers' RPC port (4647 by default), and their region and TLS settings. Run nclu \
        as root on the client's machine, so that nclu can read the client's log.",
    check: |cluster| {
        for_each::of([check_connected_agent, check_local_agents, in_consul::check], |check| {
            check(cluster)
        })
    },
};

const SERVER_KEYS: [&str; 2] = ["client.servers", "client.server_join.retry_join"];

/// A client that no server answers.
struct Client<'a> {
    name: &'a str,
    servers: Vec<&'a str>,
    settings: AgentSettings<'a>,
    was_registered: bool,
    /// Only for a client on this host.
    local: Option<Suspect<'a>>,
}

fn check_connected_agent(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let agent = cluster.agent()?;
    let Some(stats) = agent.stats.client.as_ref().filter(|_| cluster.is_cut_off()) else {
        return Ok(Vec::new());
    };
    let heartbeat_age = stats.last_heartbeat.parse::<SignedDuration>().unwrap_or_default();
    let known: Vec<_> =
        stats.known_servers.split(',').filter(|server| !server.is_empty()).collect();
    let servers = if known.is_empty() {
        agent.config.client.servers.iter().map(String::as_str).collect()
    } else {
        known
    };
    let name = [&agent.config.node_name, &agent.member.name, &agent.config.advertise_addrs.http]
        .into_iter()
        .find(|name| !name.is_empty());
    let name = name.map_or("", String::as_str);
    let was_registered = stats.heartbeat_ttl != "0s";
    let state = match was_registered {
        true => "has lost contact with its servers",
        false => "has never registered with a server",
    };
    let settings = AgentSettings::of_connected(cluster, Product::Nomad);
    let local = connected_suspect(cluster, Product::Nomad);
    let is_refused = local.as_ref().is_some_and(|local| is_refused(cluster, local));
    let server = (!is_refused).then(|| first_server(cluster, &servers, agent.config.tls.http));
    let server = server.flatten();
    let client = Client { name, servers, settings, was_registered, local };
    let fault = unregistered_fault(cluster, &client, state, server)
        .also([Subject::cluster(Product::Nomad)])
        .seen(
            nomad::agent(),
            format!(
                "no heartbeat for {}; region {}; servers: {}",
                duration(heartbeat_age),
                agent.config.region,
                list(&client.servers)
            ),
        )
        .set_by(&client.settings, SERVER_KEYS)
        .note_while(heartbeat_age < cluster.scope.settle)
        .caused_by([
            State::CertificateRefused(Product::Nomad),
            State::setting_missing(&stats.node_id, "client.servers"),
        ]);
    Ok(vec![fault])
}

/// For when nclu runs on the client's machine, and NOMAD_ADDR points to a server.
fn check_local_agents(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if !cluster.scope.has_agents() || cluster.is_cut_off() {
        return Ok(Vec::new());
    }
    let host = cluster.get(local::host())?;
    for_each::of(host.agents.iter().filter(|agent| agent.product == Product::Nomad), |agent| {
        let (Some(process), config) = (&agent.process, config::load(agent)) else {
            return Ok(None);
        };
        let is_known = |local: &config::Local| {
            std::ptr::eq(local.agent, agent)
                && !matches!(local.identity, config::Identity::NotInCluster)
        };
        if !config.is_on("client.enabled") || local_agents(cluster)?.iter().any(is_known) {
            return Ok(None);
        }
        let Some(setting) = SERVER_KEYS.iter().find_map(|key| config.get(key)) else {
            return Ok(None);
        };
        let servers: Vec<_> = setting
            .value
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|server| server.as_str())
            .collect();
        // Only the list of nodes can show that the client is not registered.
        cluster.nodes()?;
        // A client that uses none of this cluster's servers may belong to another cluster.
        let members = &cluster.get(nomad::members())?.members;
        let is_member = |server: &&str| {
            members.iter().any(|member| server.split(':').next() == Some(&member.addr))
        };
        let age = process.started.map(|started| host.age(started, cluster.snapshot));
        if !servers.iter().any(is_member) {
            return Ok(None);
        }
        let settings = AgentSettings::of_files(&host.name, agent);
        let local = suspects(cluster)?.into_iter().find(|it| std::ptr::eq(it.agent, agent));
        let client = Client { name: &host.name, servers, settings, was_registered: false, local };
        let server = cluster.agent().ok().filter(|agent| agent.config.server.enabled);
        let fault =
            unregistered_fault(cluster, &client, "is not registered in the cluster", server)
                .at(&setting.at, "no server has registered this client")
                .note_while(age.is_some_and(|age| age < cluster.scope.settle));
        Ok(Some(fault))
    })
}

/// Whether every server in the client's files refuses connections to both RPC and gossip.
fn is_refused<'s>(cluster: &Cluster<'s>, client: &Suspect<'s>) -> bool {
    let targets = client.configured_targets();
    let mut ports = targets.iter().flat_map(|it| [it.clone(), client.other_port(cluster, it)]);
    !targets.is_empty() && ports.all(|it| client.reach(cluster, &it) == Some(Reach::Refused))
}

fn host_of(address: &str) -> &str {
    let host = address.rsplit_once(':').filter(|_| address.parse::<IpAddr>().is_err());
    host.map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

fn port_of(address: &str) -> u16 {
    let port = address.rsplit_once(':').filter(|_| address.parse::<IpAddr>().is_err());
    port.and_then(|(_, port)| port.parse().ok()).unwrap_or(NOMAD_RPC_PORT)
}

fn unregistered_fault<'s>(
    cluster: &Cluster<'s>,
    client: &Client<'s>,
    state: &str,
    server: Option<&Agent>,
) -> Fault {
    let Client { name, servers, .. } = client;
    let fault = Fault::error(Subject::node(name), format!("the Nomad client {name} {state}"));
    let local = client.local.as_ref();
    let fault =
        fault.caused_by(local.map(|it| State::AgentRefused(Product::Nomad, it.name.clone())));
    // A client without a name goes by its HTTP address.
    let host = name.rsplit_once(':').map_or(*name, |(host, _)| host);
    let steps =
        local.map_or_else(|| AgentSteps::named(cluster, Product::Nomad, host), Suspect::steps);
    if servers.is_empty() {
        return fault
            .cause(
                "the client knows no server address. client.servers is empty, and neither \
                 retry_join nor Consul has provided an address",
            )
            .fix(Risk::Safe, "list the servers in client.servers, and restart the client")
            .steps([steps.ask_for_server(SERVER_KEYS[0]), steps.restart()]);
    }
    let port = server.map_or(NOMAD_RPC_PORT, |server| port_of(&server.config.advertise_addrs.rpc));
    if servers.iter().all(|address| port_of(address) != port) {
        let is_set = |key: &&str| client.settings.value(key).is_some();
        let key = SERVER_KEYS.into_iter().find(is_set).unwrap_or(SERVER_KEYS[0]);
        let right = servers.iter().map(|address| socket(host_of(address), port.into()));
        let fault = fault
            .cause(format!(
                "the client connects to {}, but the servers listen for RPC on port {port}",
                list(servers)
            ))
            .fix(Risk::Safe, format!("use port {port} in {key}, and restart the client"))
            .steps([steps.set(key, Vec::from_iter(right)), steps.restart()]);
        return if server.is_some() { fault } else { fault.likely() };
    }
    let comparable = server.filter(|_| client.settings.is_complete());
    let compared = ["another region", "TLS on only one side", "a wrong port"];
    let fault = fault.likely().cause_not_found(
        match local.is_some_and(|local| is_refused(cluster, local)) {
            true => format!("the client's connections to {} are refused", list(servers)),
            false => format!("the client gets no response from {}", list(servers)),
        },
        ["a client that knows no server"]
            .into_iter()
            .chain(comparable.map(|_| compared).into_iter().flatten())
            .chain(local.iter().flat_map(|local| local.ruled_out())),
    );
    let fault = with_next_step(fault, local, host, "");
    fault.with(comparable, |fault, server| compare_with(server, client, &steps, fault))
}

/// Replaces the cause, if the server has a setting that keeps the client out.
fn compare_with(server: &Agent, client: &Client, steps: &AgentSteps, mut fault: Fault) -> Fault {
    const ENFORCEMENT: &str = "server.client_introduction.enforcement";
    let (own, other) = (&client.settings, &AgentSettings::of_answer("the server", server));
    let (region, tls) = (own.text("region").unwrap_or("global"), &server.config.tls);
    let has_tls = own.value("tls.rpc").is_some_and(|value| *value == true);
    let (key, cause, text, edits) = if region != server.config.region {
        let theirs = &server.config.region;
        let cause = format!("the client's region is {region}, but the server's region is {theirs}");
        let text = format!("set region = \"{theirs}\" on the client");
        ("region", cause, text, vec![steps.set("region", theirs.as_str())])
    } else if has_tls != tls.rpc && !tls.rpc_upgrade_mode {
        let side = if has_tls { "client" } else { "server" };
        let mut edits = vec![steps.set("tls.rpc", tls.rpc)];
        if tls.rpc && own.value("tls.cert_file").is_none() {
            edits.push(steps.ask("tls.ca_file", "<CA_FILE>", "the cluster's CA"));
            edits.extend(steps.ask_for_certificate("tls.cert_file", "a certificate from that CA"));
        }
        let text = format!("set tls.rpc to {} on the client", tls.rpc);
        ("tls.rpc", format!("only the {side} uses TLS for RPC"), text, edits)
    } else if !client.was_registered && other.text(ENFORCEMENT) == Some("strict") {
        let cause = "client_introduction is strict on the server, so a new client needs a valid \
                     introduction token";
        let text = "save a token from `nomad node intro create` in the client's state directory";
        (ENFORCEMENT, cause.to_owned(), text.to_owned(), vec![introduce(server, client, steps)])
    } else {
        return fault;
    };
    fault = fault.without_fix();
    // nclu cannot see whether the client has a token.
    if key != ENFORCEMENT {
        fault = Fault { confidence: Confidence::Proven, ..fault }.set_by(own, [key]);
    }
    let fault = fault.cause(cause).set_by(other, [key]);
    fault.fix(Risk::Safe, text + ", and restart the client").steps(edits).step(steps.restart())
}

fn introduce(server: &Agent, client: &Client, steps: &AgentSteps) -> Step {
    const SAVE: &str = "nomad node intro create -address=\"$0\" -t '{{.JWT}}' > \"$1\"";
    let scheme = if server.config.tls.http { "https" } else { "http" };
    let address = format!("{scheme}://{}", server.config.advertise_addrs.http);
    let default = || Some(format!("{}/client", client.settings.text("data_dir")?));
    let folder = client.settings.text("client.state_dir").map(String::from).or_else(default);
    let file = format!("{}/intro_token.jwt", folder.as_deref().unwrap_or("<STATE_DIR>"));
    let step = Step::run(Risk::Safe, ["sh", "-c", SAVE, &address, &file]).on(steps.place.clone());
    let step = step.to("save an introduction token");
    if folder.is_some() { step } else { step.blank("<STATE_DIR>", "the client's state directory") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    fn silent_for(time: &str) -> Fixture {
        Fixture::recorded("nodes-5").edit("nomad /v1/agent/self", |agent| {
            agent["stats"]["client"]["last_heartbeat"] = time.into()
        })
    }

    #[test]
    fn names_the_wrong_port_once_the_agent_has_had_time() {
        assert_eq!(silent_for("2m3.5s").fires(&RULE, &[":4674", "4647"]).severity, Severity::Error);
        assert_eq!(silent_for("800.2ms").fires(&RULE, &[]).severity, Severity::Note);
    }

    #[test]
    fn a_client_that_heartbeats_is_registered() {
        silent_for("4s")
            .edit("nomad /v1/agent/self", |agent| {
                agent["stats"]["client"]["heartbeat_ttl"] = "12.5s".into()
            })
            .silent(&RULE);
    }

    /// Edited: the client uses the right port, and its server answers with this configuration.
    fn with_server(mut config: serde_json::Value) -> Fixture {
        config["Server"]["Enabled"] = true.into();
        config["AdvertiseAddrs"]["RPC"] = "10.0.0.2:4647".into();
        silent_for("2m")
            .edit("nomad /v1/agent/self", |agent| {
                agent["stats"]["client"]["known_servers"] = "10.0.0.2:4647".into()
            })
            .answer(nomad::agent().at(Some("http://10.0.0.2:4646")), json!({"config": config}))
    }

    #[test]
    fn names_the_setting_of_the_server_that_keeps_the_client_out() {
        with_server(json!({"Region": "emea"})).fires(&RULE, &["the server's region is emea"]);
        with_server(json!({"Region": "global", "TLSConfig": {"EnableRPC": true}}))
            .fires(&RULE, &["only the server uses TLS"]);
        let strict = json!({"ClientIntroduction": {"Enforcement": "strict"}});
        with_server(json!({"Region": "global", "Server": strict}))
            .fires(&RULE, &["nomad node intro create"]);
    }

    #[test]
    fn lists_what_agrees_if_no_setting_differs() {
        let fault = with_server(json!({"Region": "global"})).fires(&RULE, &["no response"]);
        assert_eq!(fault.ruled_out.unwrap().len(), 4);
    }
}
