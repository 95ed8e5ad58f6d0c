//! The hops by which calls come in to a service, and go out from it.

use itertools::Itertools;

use super::hop::{Diagnosis, Hop, State};
use crate::facts::Seen;
use crate::finding::{Subject, Table};
use crate::model::mesh::{
    Access, Call, ExternalRoute, ListenerAccess, Member, Reach, Routing, Via, protocol_of,
};
use crate::rules::connect::{
    gateway_no_backend, inherits_router_tags, intention_denies, listener_unmapped,
    protocol_mismatch, upstream_not_in_mesh, upstream_port_taken, wrong_local_port,
};
use crate::text::prose::count;

/// The name under which Traefik joins the mesh, unless its provider is given another.
const TRAEFIK: &str = "traefik";

pub fn inbound<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Vec<Hop> {
    let listeners = member.listeners().iter().map(|listener| {
        let fault =
            diagnosis.fault(&listener_unmapped::RULE, Subject::from(member).part(listener.port));
        let mapping = match member.listener_access(listener) {
            ListenerAccess::Mapped(port) if port.value > 0 => {
                format!(", from host port {}", port.value)
            }
            ListenerAccess::Mapped(port) => format!(", from the dynamic port \"{}\"", port.label),
            _ => String::new(),
        };
        Hop::judged("listener", fault, || {
            Ok((State::Good, format!("port {}{mapping}", listener.port)))
        })
    });
    listeners.chain(router(diagnosis, member)).chain(local_port(diagnosis, member)).collect()
}

fn router<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Option<Hop> {
    let (router, routing) = member.routing(diagnosis.cluster)?;
    Some(Hop::judged(router, diagnosis.fault(&inherits_router_tags::RULE, member), || {
        if routing != Routing::ThroughMesh {
            return Ok((
                State::Good,
                "the tags route to the service's own port, outside the mesh".into(),
            ));
        }
        let (state, verdict) = match member.access_for(diagnosis.cluster, TRAEFIK)? {
            Access::Denied(_) => (State::NotSeen, "deny"),
            _ => (State::Good, "allow"),
        };
        Ok((
            state,
            format!(
                "the tags route through the mesh, if Traefik has connectAware. Intentions \
                 {verdict} \"{TRAEFIK}\""
            ),
        ))
    }))
}

fn local_port<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Option<Hop> {
    member.sidecar()?;
    Some(Hop::judged("application", diagnosis.fault(&wrong_local_port::RULE, member), || {
        let proxies = member
            .registered(diagnosis.cluster)?
            .iter()
            .filter_map(|proxy| proxy.service.proxy.as_ref());
        Ok(match proxies.map(|proxy| proxy.local_service_port).unique().collect_vec()[..] {
            [] => (State::NotSeen, "no proxy is registered".into()),
            [0] => {
                (State::Good, "the service has no port, and only connects to other services".into())
            }
            [port] => (State::Good, format!("the sidecar forwards to local port {port}")),
            _ => (
                State::Good,
                format!("each sidecar forwards to its own port \"{}\"", member.service.port_label),
            ),
        })
    }))
}

pub fn outbound<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Vec<Hop> {
    member.all_calls(diagnosis.cluster).iter().flat_map(|call| hops(diagnosis, call)).collect()
}

fn hops<'a>(diagnosis: Diagnosis<'a>, call: &Call<'a>) -> Vec<Hop> {
    let (cluster, to) = (diagnosis.cluster, &call.to);
    let mut hops = vec![match call.via {
        Via::Upstream(upstream) => {
            let in_datacenter = if upstream.datacenter.is_empty() {
                String::new()
            } else {
                format!(" in {}", upstream.datacenter)
            };
            let from = if upstream.local_bind_port > 0 {
                format!("local port {}", upstream.local_bind_port)
            } else {
                "a socket".into()
            };
            Hop::judged("upstream", diagnosis.fault(&upstream_port_taken::RULE, call), || {
                Ok((State::Good, format!("{from} forwards to \"{to}\"{in_datacenter}")))
            })
        }
        Via::Listener(listener, _) => {
            Hop::judged("route", diagnosis.fault(&protocol_mismatch::RULE, call), || {
                let (protocol, _) = protocol_of(call.from.consul(cluster)?, to)?;
                Ok((
                    State::Good,
                    format!("port {} routes to \"{to}\", over {protocol}", listener.port),
                ))
            })
        }
        Via::Transparent(_, name) => {
            Hop::new("upstream", State::Good, format!("the transparent proxy forwards {name}"))
        }
        Via::Link => Hop::new(
            "link",
            State::Good,
            format!("requests for \"{to}\" leave the mesh at this gateway"),
        ),
    }];
    if !matches!(call.via, Via::Link) {
        hops.push(Hop::judged("intention", diagnosis.fault(&intention_denies::RULE, call), || {
            Ok(intention(call.access_by_name(cluster)?))
        }));
    }
    let fault = diagnosis
        .fault(&upstream_not_in_mesh::RULE, call)
        .or(diagnosis.fault(&gateway_no_backend::RULE, call));
    hops.push(Hop::judged("destination", fault, || destination(to, call.reach(cluster))));
    hops
}

fn intention(access: Option<Access>) -> (State, String) {
    match access {
        Some(Access::Allowed(None)) => {
            (State::Good, "no intention applies, and Consul allows by default".into())
        }
        Some(Access::Allowed(Some(by))) => (
            State::Good,
            format!("{} => {} allows the connection", by.source_name, by.destination_name),
        ),
        Some(Access::ByRequest(by)) => (
            State::Good,
            format!("{} => {} decides for each request", by.source_name, by.destination_name),
        ),
        Some(Access::Denied(None)) => {
            (State::Broken, "no intention applies, and Consul denies by default".into())
        }
        Some(Access::Denied(Some(by))) => (
            State::Broken,
            format!("{} => {} denies the connection", by.source_name, by.destination_name),
        ),
        None => (State::NotSeen, "depends on the final destination of the request".into()),
    }
}

fn destination(to: &str, reach: Seen<Reach>) -> Seen<(State, String)> {
    Ok(match reach? {
        Reach::Passing { usable, all } => {
            (State::Good, format!("\"{to}\": {usable} of {} passing", count(all, "instance")))
        }
        Reach::Redirected(kind) => {
            (State::NotSeen, format!("a {kind} entry decides where requests for \"{to}\" go"))
        }
        _ => (State::NotSeen, format!("\"{to}\" has no passing instance")),
    })
}

pub fn foreign_gateways(diagnosis: Diagnosis) -> Vec<Table> {
    let Ok(local_dc) = diagnosis.cluster.consul() else { return Vec::new() };
    let routes = ExternalRoute::all(local_dc).unwrap_or_default();
    let hops = |route: &ExternalRoute| {
        let fault = diagnosis
            .fault(&gateway_no_backend::RULE, Subject::service(route.gateway).part(route.to));
        [
            Hop::new(
                "route",
                State::Good,
                format!("port {} routes to \"{}\"", route.port, route.to),
            ),
            Hop::judged("destination", fault, || {
                destination(route.to, Reach::of(local_dc, route.to))
            }),
        ]
    };
    let table = |routes: &[ExternalRoute]| {
        super::table(
            format!("Ingress gateway \"{}\", which no job runs", routes[0].gateway),
            routes.iter().flat_map(hops),
        )
    };
    routes.chunk_by(|a, b| a.gateway == b.gateway).map(table).collect()
}
