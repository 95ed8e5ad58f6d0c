//! The hops from the Nomad client's settings to a proxy that listens.

use super::hop::{Diagnosis, Hop, State};
use crate::facts::{Cluster, Seen};
use crate::model::mesh::{Member, Proxy, ProxyState, Role, TokenProblem, TokenSource};
use crate::rules::connect::{
    bootstrap_failed, grpc_unreachable, login_broken, tls_mismatch, token_missing,
};

pub fn hops<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Vec<Hop> {
    if member.role == Role::Native {
        return vec![Hop::new(
            "proxy",
            State::NotSeen,
            "no proxy: the application connects to the mesh itself",
        )];
    }
    let sample = member.sample(diagnosis.cluster);
    let of_sample = |describe: fn(&Proxy) -> Seen<(State, String)>| match sample
        .as_ref()
        .map_err(Clone::clone)?
    {
        Some(proxy) => describe(proxy),
        None => Ok((State::NotSeen, "no proxy is running".into())),
    };
    let fault = |rule| diagnosis.fault(rule, member);
    let login = diagnosis.fault(&login_broken::RULE, member.group());
    let running = running(diagnosis.cluster, member);
    let mut hops = vec![
        Hop::of("Nomad client", of_sample(client)),
        Hop::judged("token", login.or(fault(&token_missing::RULE)), || of_sample(token)),
        Hop::judged("gRPC port", fault(&grpc_unreachable::RULE), || of_sample(grpc_port)),
        Hop::judged("gRPC TLS", fault(&tls_mismatch::RULE), || of_sample(tls)),
    ];
    hops.push(Hop::judged(running.name, fault(&bootstrap_failed::RULE), || {
        Ok((running.state, running.detail))
    }));
    hops
}

/// How many of the member's proxies listen.
pub fn running<'a>(cluster: &'a Cluster, member: &Member<'a>) -> Hop {
    let count = |running: Vec<(_, ProxyState)>| {
        let all = running.len();
        let with =
            |wanted| running.iter().filter(|(_, proxy_state)| *proxy_state == wanted).count();
        match (with(ProxyState::Listening), with(ProxyState::NotListening)) {
            _ if all == 0 => (
                State::NotSeen,
                format!(
                    "no proxy is running and registered: see `nclu why {}`",
                    member.group().job.id
                ),
            ),
            (0, 0) => (
                State::NotSeen,
                format!("{all} running, but no check shows whether the proxy listens"),
            ),
            (listening, 0) => (State::Good, format!("{listening} of {all} listening")),
            (listening, _) => {
                let is_starting =
                    member.suspects(cluster).unwrap_or_default().iter().all(Proxy::is_fresh);
                (
                    if is_starting { State::NotSeen } else { State::Broken },
                    format!("{listening} of {all} listening"),
                )
            }
        }
    };
    Hop::of(
        if member.role == Role::Sidecar { "sidecar" } else { "gateway" },
        member.running(cluster).map(count),
    )
}

fn client(proxy: &Proxy) -> Seen<(State, String)> {
    let node = format!(
        "{} (Nomad {}, Consul {})",
        proxy.node.name,
        proxy.nomad_version(),
        proxy.consul_version()
    );
    let Ok(link) = proxy.link() else {
        return Ok((
            State::NotSeen,
            format!("{node}: nclu cannot read the client's settings from here"),
        ));
    };
    let is_at_fault = proxy.is_not_listening()
        && !proxy.is_fresh()
        && matches!(proxy.token_problem(), Ok(Some(TokenProblem::ClientHasNone)));
    let scheme = if link.uses_https() { "HTTPS" } else { "HTTP" };
    let token = if link.token.is_empty() { "no consul.token" } else { "a consul.token" };
    let detail = format!("{node} connects to Consul at {} over {scheme}, with {token}", link.addr);
    Ok((if is_at_fault { State::Broken } else { State::Good }, detail))
}

fn token(proxy: &Proxy) -> Seen<(State, String)> {
    let listens = proxy.proxy_state == ProxyState::Listening;
    match proxy.cluster.consul()?.agent().map(|agent| &agent.debug_config) {
        Ok(consul) if !consul.acls_enabled => {
            return Ok((State::Good, "no token is needed: Consul's ACLs are off".into()));
        }
        Ok(consul) if !consul.denies_by_default() => {
            return Ok((State::Good, "no token is needed: Consul allows by default".into()));
        }
        _ => {}
    }
    let client_may_have_token = !proxy.link().is_ok_and(|link| link.token.is_empty());
    let detail = match proxy.token_source()?.filter(|_| client_may_have_token) {
        Some(TokenSource::Identity) => "from the login of the service's workload identity",
        Some(TokenSource::FromServers) => "created for the proxy by the Nomad servers",
        Some(TokenSource::Client) => "the client's own consul.token",
        None => {
            "no token from Nomad: the proxy depends on Consul's default token or Nomad's \
             environment"
        }
    };
    Ok((State::good_if(listens || proxy.has_token_file() == Some(true)), detail.into()))
}

fn has_connected(proxy: &Proxy) -> bool {
    proxy.proxy_state == ProxyState::Listening || proxy.has_reached_consul()
}

fn grpc_port(proxy: &Proxy) -> Seen<(State, String)> {
    Ok(match proxy.target() {
        Ok(Some(target)) => {
            let is_open = has_connected(proxy)
                || proxy.consul_agent().is_some() && proxy.closed_target()?.is_none();
            (State::good_if(is_open), format!("{target}, from {}", target.chosen_by))
        }
        _ if has_connected(proxy) => (State::Good, "Consul answers the proxy".into()),
        Ok(None) => (State::NotSeen, "set by the job's CONSUL_GRPC_ADDR, or a socket".into()),
        Err(error) => return Err(error),
    })
}

fn tls(proxy: &Proxy) -> Seen<(State, String)> {
    let detail = match proxy.speaks_tls() {
        _ if proxy.member.overrides_grpc_address() => "set by the job's CONSUL_GRPC_ADDR",
        Ok(true) => "the proxy uses TLS",
        Ok(false) => "the proxy does not use TLS",
        Err(_) if has_connected(proxy) => "Consul answers the proxy",
        Err(error) => return Err(error),
    };
    Ok((State::good_if(has_connected(proxy)), detail.into()))
}
