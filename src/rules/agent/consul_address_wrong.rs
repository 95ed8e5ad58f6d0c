use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use itertools::Itertools;

use super::for_each_agent;
use crate::model::agent::{Sign, Suspect, agents_here};
use crate::parse::error::ErrorKind::{self, *};
use crate::parse::error::agent_log::Activity;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "consul-address-wrong",
    title: "Nomad looks for Consul at an address where the Consul agent does not listen",
    fault: "A Consul agent runs on the host of a Nomad client, and the client's \
        `consul.address` has another port or host. The node is ready. It gets no job that has a \
        Consul service, or fails such jobs if Consul has moved since the client started.",
    not_a_fault: "A host on which no Consul agent runs. A client that has no settings for Consul, \
        while no job uses Consul.",
    fix: "Set `consul.address` to the HTTP address of the Consul agent, and restart Nomad.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

const KEY: &str = "consul.address";
const DEFAULT_ADDRESS: &str = "127.0.0.1:8500";
/// From a port that is closed, or that belongs to another protocol.
const NO_API: &[ErrorKind] = &[
    ConnectionRefused,
    ConnectionReset,
    EndOfFile,
    NoRoute,
    NoSuchHost,
    LookupFailed,
    NotHttp,
    Timeout,
];

fn check<'s>(cluster: &Cluster<'s>, nomad: Suspect<'s>) -> Option<Fault> {
    let is_undetected = nomad.has(Sign::NotDetected(Product::Consul));
    // A client keeps Consul's attributes when Consul moves to another port later.
    let may_have_lost_it =
        nomad.node_id().is_some() && nomad.is_untouched() && nomad.config.get(KEY).is_some();
    if !(is_undetected || may_have_lost_it) || !nomad.is_complete() {
        return None;
    }
    let nomad = &nomad;
    let agents = agents_here(cluster).into_iter();
    let running = agents.filter(|it| it.product() == Product::Consul && !it.pid().is_empty());
    let consul = running.exactly_one().ok()?;
    let logged = nomad.error(&[Activity::Consul], NO_API);
    let has_other_error = logged.is_none() && nomad.errors(Activity::Consul).next().is_some();
    if has_other_error || nomad.is_in_container() || consul.is_in_container() {
        return None;
    }
    // Without the key, Nomad's environment may have the address. Only the log shows that address.
    let written = nomad.config.text(KEY).or(logged.map(|_| DEFAULT_ADDRESS))?;
    let (host, port) = written.rsplit("://").next()?.trim_end_matches('/').rsplit_once(':')?;
    let port: u16 = port.parse().ok()?;
    let ip = match host {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => host.trim_matches(['[', ']']).parse::<IpAddr>().ok(),
    };
    let is_here = ip.is_some_and(|ip| nomad.is_own(ip));
    let listeners = api_listeners(cluster, &consul);
    let accepts = |it: &SocketAddr| {
        it.port() == port && (Some(it.ip()) == ip || (it.ip().is_unspecified() && is_here))
    };
    // A name or another host's address may lead to Consul, unless the log shows that it does not.
    if listeners.iter().any(accepts) || (!is_here && logged.is_none()) {
        return None;
    }
    let uses_tls = written.starts_with("https://") || nomad.config.is_on("consul.ssl");
    let is_https = |it: &SocketAddr| consul.config.api_ports()[0] != i64::from(it.port());
    let mut right = *listeners.iter().min_by_key(|it| is_https(it) != uses_tls)?;
    if right.ip().is_unspecified() {
        right.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let steps = nomad.steps();
    let mut edits = vec![steps.set(KEY, right.to_string())];
    if is_https(&right) != nomad.config.is_on("consul.ssl") {
        edits.push(steps.set("consul.ssl", is_https(&right)));
    }
    let scheme = if is_https(&right) { "HTTPS" } else { "HTTP" };
    let subject = Subject::node(&nomad.name).part("nomad").part("consul");
    let summary = format!("{} cannot reach the Consul agent on its host", nomad.title());
    let fault = Fault::warning(subject, summary)
        .cause(format!("{KEY} is {written}, but Consul listens for {scheme} at {right}"))
        .seen("this host", format!("Consul (pid {}) listens at {}", consul.pid(), list(&listeners)))
        .with(nomad.node_id().filter(|_| is_undetected), |fault, id| {
            fault.seen(nomad::node(id), "the node has no attribute consul.version")
        })
        .with(logged, |fault, logged| fault.logged_by(nomad, logged))
        .written_in(nomad, [KEY])
        .fix_and_restart(nomad, format!("set {KEY} to {right}"), edits)
        .with((!is_undetected).then_some(scheme.to_lowercase()), |fault, scheme| {
            let fix = format!("{}. Or set Consul's ports.{scheme} back to {port}", fault.fix.text);
            fault.fix(Risk::Safe, fix)
        })
        .explains(nomad.without(Product::Consul));
    Some(fault)
}

fn api_listeners<'s>(cluster: &Cluster<'s>, consul: &Suspect<'s>) -> Vec<SocketAddr> {
    let ports = consul.config.api_ports();
    let listeners = consul.usage(cluster).into_iter().flat_map(|usage| &usage.listeners);
    listeners.copied().filter(|it| ports.contains(&it.port().into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn wrong_port() -> Fixture {
        Fixture::recorded("joining-nomad-leftovers-4")
    }

    #[test]
    fn the_address_is_compared_with_the_listeners_of_consul() {
        wrong_port().fires(&RULE, &["127.0.0.1:8501", "set consul.address to 127.0.0.1:8500"]);
    }

    /// Edited: the address is right, as when Consul has started later than Nomad.
    #[test]
    fn an_old_refusal_at_the_right_address_is_no_fault() {
        let right = "consul { address = \"localhost:8500\" }";
        assert!(wrong_port().with_file("/etc/nomad.d/z.hcl", right).faults(&RULE).is_empty());
    }

    /// Edited: the host has no Consul agent.
    #[test]
    fn a_site_without_consul_is_silent() {
        let without = wrong_port().edit("host agents", |host| {
            host["agents"].as_array_mut().unwrap().retain(|it| it["product"] == "nomad")
        });
        assert!(without.faults(&RULE).is_empty());
    }

    /// Edited: the client has detected Consul, which has since moved to another port.
    #[test]
    fn consul_may_move_after_the_client_has_started() {
        let moved = wrong_port()
            .edit("nomad /v1/node/", |node| node["Attributes"]["consul.version"] = "1.8.7".into());
        let moved = moved.edit_agent(Product::Nomad, |agent| {
            agent["process"]["started"] = "2100-01-01T00:00:00Z".into()
        });
        moved.fires(&RULE, &["set Consul's ports.http back to 8501"]);
    }
}
