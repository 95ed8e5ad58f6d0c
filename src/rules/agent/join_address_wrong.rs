use itertools::Itertools;

use super::for_each_suspect;
use crate::model::agent::{MAX_PEERS, Sign, Suspect, Target, evidence};
use crate::model::config::{Identity, JoinEntry, USUAL_PORTS, all_local_agents};
use crate::parse::error::ErrorKind::{
    ConnectionRefused, LookupFailed, NoRoute, NoSuchHost, Timeout,
};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::local;
use crate::snapshot::host::network::{Attempt, HOSTS_FILE, Reach, Resolver};
use crate::text::location::Location;

pub const RULE: Rule = Rule {
    id: "join-address-wrong",
    title: "The addresses that an agent is told to join do not lead to a server",
    fault: "An entry of `servers` or `retry_join` has the wrong port, has a name that this host \
        cannot resolve, or leads to the client's own host or to a host without a server. A Nomad \
        client needs the servers' RPC port. Nomad's servers and all Consul agents need a gossip \
        port.",
    not_a_fault: "A wrong entry beside an entry that works. A server that is down, if the \
        entry is an IP address or the client has joined before.",
    fix: "Correct the entry, and restart the agent. A name in `retry_join` needs no restart once \
        the name resolves.",
    check: |cluster| Ok(for_each_suspect(cluster, check)),
};

const SERVER: &str = "<SERVER_ADDRESS>";

fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    if !(agent.has(Sign::NotJoined) || agent.has(Sign::Alone)) || agent.agent.process.is_none() {
        return None;
    }
    let entries = agent.config.join_entries()?;
    let tried = entries.iter().take(MAX_PEERS).filter_map(|entry| {
        let (host, port) = (entry.host.to_owned(), agent.config.join_port());
        let target = Target { host, port, is_rpc: !agent.config.gossips() };
        Some((entry, agent.attempt(cluster, &target)?, target))
    });
    let tried = tried.collect_vec();
    // A server often lists itself, and then joins itself.
    let is_self = |ip| agent.config.gossips() && agent.is_own(ip);
    let works = tried.iter().find(|(entry, attempt, target)| {
        attempt.result == Reach::Open
            && entry.port == target.port
            && !attempt.ip.is_some_and(is_self)
    });
    if let Some((entry, ..)) = works {
        return resolved_too_late(agent, entry);
    }
    let only_own =
        tried.iter().all(|(_, attempt, _)| attempt.ip.is_some_and(|it| agent.is_own(it)));
    let failed = |entry: &JoinEntry, attempt: &Attempt, target: &Target| {
        let seen = format!("a connection to {target} {}", attempt.result.describe());
        let by_address = || agent.error_about(&attempt.ip?.to_string(), entry.port);
        let logged = agent.error_about(entry.host, entry.port).or_else(by_address);
        agent
            .kept_out(format!("cannot join its cluster through {}", entry.text))
            .seen("this host", seen)
            .with(logged, |fault, logged| fault.logged_by(agent, logged))
            .written_in(agent, [entry.key])
    };
    let proven = tried.iter().find_map(|(entry, attempt, target)| {
        let fault = failed(entry, attempt, target);
        match attempt.result {
            Reach::NoSuchHost => Some(unresolved(cluster, agent, entry, fault)),
            _ if only_own && (attempt.result == Reach::Refused || agent.config.gossips()) => {
                own_host(agent, entry, fault)
            }
            Reach::Open if entry.port != target.port => wrong_port(agent, entry, target, fault),
            Reach::Refused => {
                let right = agent.default_port_beside(cluster, target)?;
                let cause = format!(
                    "{} leads to port {}, which is this agent's own gossip port. The server has \
                     port {}",
                    entry.text, entry.port, right.port
                );
                (entry.port == target.port)
                    .then(|| replaced(fault.cause(cause), agent, entry, &right))
            }
            _ => None,
        }
    });
    proven.or_else(|| {
        tried.iter().find_map(|(entry, attempt, target)| {
            let fault = failed(entry, attempt, target);
            leads_nowhere(cluster, agent, (entry, attempt, target), fault)
        })
    })
}

/// A name that has never led this client to a server. That server may also just be stopped.
fn leads_nowhere<'s>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    (entry, attempt, target): (&JoinEntry, &Attempt, &Target),
    fault: Fault,
) -> Option<Fault> {
    let (name, port, ip) = (entry.host, target.port, attempt.ip?);
    let (source, line) = match attempt.resolved_by? {
        Resolver::HostsFile { line, has_other_names } => {
            (format!("{HOSTS_FILE}:{line}"), (!has_other_names).then_some(line))
        }
        Resolver::Dns => ("DNS".to_owned(), None),
    };
    let state = match attempt.result {
        Reach::Refused => "nothing listens there",
        Reach::TimedOut | Reach::NoRoute => "nothing answers there",
        _ => return None,
    };
    if agent.config.is_server()
        || entry.port != port
        || !agent.advertised_targets(cluster).is_empty()
        || agent.reach(cluster, &agent.other_port(cluster, target)) == Some(Reach::Open)
        || !agent.blocks(cluster, ip, port).is_empty()
    {
        return None;
    }
    let fault = Fault { is_permanent: false, ..fault }
        .cause(format!("{name} resolves to {ip} through {source}, and {state} on port {port}"))
        .likely()
        .note_while(agent.is_fresh(cluster));
    let start = format!("if {ip} is a server, start {} there. Otherwise, ", agent.product());
    let Some(line) = line else {
        let start = format!("{start}correct {name} in {source}. Or, ");
        return Some(with_server_address(fault, agent, entry, &start));
    };
    let at = Location { file: HOSTS_FILE.into(), line, ..Location::default() };
    let edit = Step::edit(Edit::replace(ip, SERVER).at(&at))
        .on(agent.steps().place)
        .blank(SERVER, "a server's address");
    let text = format!("{start}give {name} a server's address in {source}");
    Some(fault.fix_and_restart(agent, text, [edit]))
}

fn wrong_port(agent: &Suspect, entry: &JoinEntry, right: &Target, fault: Fault) -> Option<Fault> {
    let (key, port, purpose) = (entry.key, entry.port, right.purpose());
    let logged = agent.error_about(entry.host, port);
    let is_closed =
        logged.is_some_and(|it| it.error.is_any(&[ConnectionRefused, Timeout, NoRoute]));
    // Another cluster's agent may listen on an unusual port of the same host.
    let wrong = match USUAL_PORTS.iter().find(|(known, _)| *known == port) {
        Some((_, name)) => format!("which is {name}"),
        None if is_closed => "where nothing answers".to_owned(),
        None => return None,
    };
    let cause = format!(
        "{key} has port {port}, {wrong}. The agent needs the {purpose} port, {}",
        right.port
    );
    Some(replaced(fault.cause(cause), agent, entry, right))
}

fn replaced(fault: Fault, agent: &Suspect, entry: &JoinEntry, right: &Target) -> Fault {
    let text = format!("in {}, replace {} with {right}", entry.key, entry.text);
    fault.fix_and_restart(agent, text, [replace(agent, entry, &right.to_string())])
}

/// Keeps the other entries of the list.
fn replace(agent: &Suspect, entry: &JoinEntry, new: &str) -> Step {
    let entries = entries_of(agent, entry.key).into_iter();
    let entries = entries.map(|text| if text == entry.text { new } else { text });
    agent.steps().set(entry.key, entries.collect_vec())
}

fn entries_of<'a>(agent: &'a Suspect, key: &str) -> Vec<&'a str> {
    let entries = agent.config.join_entries().unwrap_or_default().into_iter();
    entries.filter(|entry| entry.key == key).map(|entry| entry.text).collect()
}

fn with_server_address(fault: Fault, agent: &Suspect, entry: &JoinEntry, start: &str) -> Fault {
    let text = format!("{start}in {}, replace {} with a server's address", entry.key, entry.text);
    let edit = replace(agent, entry, SERVER).blank(SERVER, "a server's address");
    fault.fix_and_restart(agent, text, [edit])
}

fn own_host(agent: &Suspect, entry: &JoinEntry, fault: Fault) -> Option<Fault> {
    // A server that shares this host with the agent may only be stopped.
    let same_product = agent.host.agents.iter().filter(|it| it.product == agent.product());
    if agent.config.is_server() || same_product.count() > 1 {
        return None;
    }
    let cause = format!("{} leads to this host, and no server runs on this host", entry.host);
    Some(with_server_address(fault.cause(cause), agent, entry, ""))
}

fn unresolved(cluster: &Cluster, agent: &Suspect, entry: &JoinEntry, fault: Fault) -> Fault {
    let JoinEntry { key, host, .. } = *entry;
    let restart = (key == "client.servers" || key == "start_join").then(|| agent.restart());
    let consul = host.trim_end_matches('.').ends_with(".consul").then(|| {
        let server = local_consul_dns(cluster)?;
        let found = evidence(cluster, || local::resolve(host.trim_end_matches('.'), &server));
        (found.ok()??.answers > 0).then_some(server)
    });
    // An agent tries the names in `retry_join` again and again.
    let fault = Fault { is_permanent: restart.is_some(), ..fault }
        .note_while(restart.is_none() && agent.is_fresh(cluster));
    if let Some(server) = consul.flatten() {
        let fault = fault
            .cause(format!(
                "{key} has the name {host}, but nothing forwards the consul. domain from this \
                 host's resolver to Consul"
            ))
            .seen(format!("DNS {server}"), "Consul resolves the name");
        let other_way = format!("forward the consul. domain to {server}. Or, ");
        return with_server_address(fault, agent, entry, &other_way);
    }
    let add = Step::edit(Edit::append("/etc/hosts", &format!("{SERVER} {host}")))
        .on(agent.steps().place)
        .blank(SERVER, format!("the address of {host}"));
    fault
        .cause(format!("{key} has the name {host}, which this host cannot resolve"))
        .fix(
            Risk::Safe,
            format!("add {host} to DNS or to /etc/hosts. If the name is misspelled, correct {key}"),
        )
        .steps([add].into_iter().chain(restart))
}

/// The DNS address of the Consul agent on this host.
fn local_consul_dns(cluster: &Cluster) -> Option<String> {
    let locals = cluster.without_gaps(|| all_local_agents(cluster))?;
    locals.iter().find_map(|local| {
        let Identity::ConnectedConsul(own) = local.identity else { return None };
        let address = own.debug_config.dns_addrs.iter().find_map(|it| it.strip_prefix("udp://"))?;
        Some(address.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:"))
    })
}

fn resolved_too_late(agent: &Suspect, entry: &JoinEntry) -> Option<Fault> {
    let Identity::ConnectedNomad(own) = agent.identity else { return None };
    let knows_none = own.stats.client.as_ref()?.known_servers.is_empty();
    let logged = agent.error_about(entry.host, entry.port).filter(|_| knows_none)?;
    if entry.key != "client.servers" || !logged.error.is_any(&[NoSuchHost, LookupFailed]) {
        return None;
    }
    let fault = agent
        .kept_out(format!("cannot join its cluster through {}", entry.text))
        .cause(format!(
            "{} did not resolve when the client started. Nomad resolves the names in \
             client.servers only once",
            entry.host
        ))
        .logged_by(agent, logged)
        .written_in(agent, [entry.key]);
    let text = "move the names to client.server_join.retry_join, which Nomad tries again";
    let (steps, names) = (agent.steps(), entries_of(agent, entry.key));
    let edits = [steps.remove(entry.key), steps.set("client.server_join.retry_join", names)];
    Some(fault.fix_and_restart(agent, text, edits))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_attempt(result: &str) -> Fixture {
        Fixture::recorded("paths-nomad-1")
            .edit("network connect", |it| it["result"] = result.into())
    }

    #[test]
    fn a_port_is_wrong_only_if_the_right_port_answers() {
        with_attempt("open")
            .fires(&RULE, &["Nomad's gossip port", "with 10.0.0.2:4647", "nomad.hcl:3"]);
        assert!(with_attempt("timed_out").faults(&RULE).is_empty());
        assert!(with_attempt("refused").faults(&RULE).is_empty());
    }

    /// Edited: the entry leads to this host.
    #[test]
    fn a_client_cannot_join_itself() {
        with_attempt("refused")
            .edit("network connect", |it| it["ip"] = "127.0.0.1".into())
            .fires(&RULE, &["no server runs on this host"]);
    }

    #[test]
    fn a_name_in_retry_join_may_still_come() {
        let fault = Fixture::recorded("paths-consul-6").fires(&RULE, &["nothing forwards"]);
        assert!(!fault.is_permanent);
    }

    /// Edited: the client knows a server.
    #[test]
    fn a_name_in_servers_is_resolved_only_once() {
        let late = Fixture::recorded("paths-nomad-5");
        late.fires(&RULE, &["only once"]);
        let knowing = late.edit("nomad /v1/agent/self", |it| {
            it["stats"]["client"]["known_servers"] = "10.0.0.2:4647".into()
        });
        assert!(knowing.faults(&RULE).is_empty());
    }

    /// Edited: the name is from DNS, the entry is an address, or the server's other port answers.
    #[test]
    fn a_name_may_lead_to_a_host_without_a_server() {
        let stale = Fixture::recorded("joining-nomad-leftovers-1");
        stale.fires(&RULE, &["resolves to 10.0.0.4 through /etc/hosts:", "nothing listens"]);
        let by = |resolver: serde_json::Value| {
            stale.clone().edit("network connect", |it| it["resolved_by"] = resolver.clone())
        };
        by("dns".into()).fires(&RULE, &["through DNS"]);
        assert!(by(json!(null)).faults(&RULE).is_empty());
        let other_port = "network connect?to=nomad.corp.internal%3A4648";
        assert!(stale.edit(other_port, |it| it["result"] = "open".into()).faults(&RULE).is_empty());
    }
}
