use super::{each_call, job_source};
use crate::model::mesh::{Call, Via, protocol_of};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "mesh-protocol-mismatch",
    title: "An ingress listener and its service disagree about the protocol or the host",
    fault: "A service uses tcp unless service-defaults or proxy-defaults sets another protocol. \
        Consul refuses a gateway whose listener has a different protocol than the service, so \
        Nomad refuses the job. Also, an HTTP listener answers 404 unless the Host header \
        is in its hosts list. Consul adds the listener's port to each host, but not a different \
        host port that is mapped to the listener.",
    not_a_fault: "The wildcard `*`. nclu cannot see the Host header that clients send, so a \
        finding about hosts is a note.",
    fix: "Write the service-defaults entry before the job is submitted. Add host:port to hosts.",
    check: |cluster| {
        Ok([each_call(cluster, check_protocol)?, each_call(cluster, check_hosts)?].concat())
    },
};

fn check_protocol(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Listener(listener, _) = call.via else { return Ok(None) };
    let listener_protocol =
        if listener.protocol.is_empty() { "tcp".into() } else { listener.protocol.to_lowercase() };
    // A token that cannot see the service cannot see its config entry either.
    call.reach(cluster)?;
    let (service_protocol, set_by) = protocol_of(call.from.consul(cluster)?, &call.to)?;
    if listener_protocol.contains("${") || service_protocol.eq_ignore_ascii_case(&listener_protocol)
    {
        return Ok(None);
    }
    let (gateway, to) = (&call.from, &call.to);
    let seen = set_by.map_or(format!("no config entry sets a protocol for \"{to}\""), |kind| {
        format!("{kind} gives \"{to}\" the protocol {service_protocol}")
    });
    let severity = if gateway.is_proposed() { Severity::Error } else { Severity::Warning };
    let summary = format!(
        "{gateway} uses {listener_protocol} on port {}, but \"{to}\" uses {service_protocol}",
        listener.port
    );
    let fault = Fault::new(severity, call, summary)
        .cause(
            "Consul refuses a listener whose service has a different protocol, so Nomad refuses \
             the job when it is submitted",
        )
        .seen(consul::config_entries(set_by.unwrap_or("service-defaults"), ""), seen)
        .fix(
            Risk::Safe,
            format!(
                "set the listener's protocol to \"{service_protocol}\", or first write a \
                 service-defaults entry for \"{to}\" with Protocol = \"{listener_protocol}\""
            ),
        )
        .in_job_file(gateway.group().job, &call.path);
    // A TCP listener has one service and no hosts, and all services of a listener share a protocol.
    let can_change = matches!(&listener.services[..], [only] if only.hosts.is_empty());
    let path = call.path.rsplit_once("/Services/").map(|(listener, _)| listener);
    Ok(Some(fault.with(path.filter(|_| can_change), |fault, path| {
        let protocol = Edit::set(json!({"protocol": service_protocol}));
        fault.edit_job(gateway.group().job, path, protocol)
    })))
}

fn check_hosts(_: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Listener(listener, backend) = call.via else { return Ok(None) };
    let may_match_port =
        |host: &String| host.contains(':') || host.contains("${") || host.ends_with('*');
    let Some(host) = backend.hosts.first() else { return Ok(None) };
    let mapped = call.from.group().ports().find(|port| port.to == listener.port && port.value > 0);
    let port = mapped.map_or(listener.port, |port| port.value);
    // Clients omit the default ports, and Consul adds the listener's port to each host.
    if [80, 443, listener.port].contains(&port) || backend.hosts.iter().any(may_match_port) {
        return Ok(None);
    }
    let with_port = format!("{host}:{port}");
    let hosts = [&backend.hosts[..], std::slice::from_ref(&with_port)].concat();
    let path = call.path.trim_end_matches("/Name");
    let summary = format!("{} may answer 404 to http://{with_port}", call.from);
    let fault = Fault::note(Subject::from(call).part("hosts"), summary)
        .cause(
            "a client includes the mapped port in its Host header, but Consul only adds the \
             listener's port to each host",
        )
        .seen(
            job_source(&call.from),
            format!("the hosts of \"{}\" are {}", call.to, list(&backend.hosts)),
        )
        .fix(
            Risk::Safe,
            format!(
                "add \"{with_port}\" to hosts, unless clients connect through a load balancer on \
                 port 80 or 443"
            ),
        )
        .in_job_file(call.from.group().job, call.path.replace("/Name", "/Hosts"))
        .edit_job(call.from.group().job, path, Edit::set(json!({"hosts": hosts})))
        .likely();
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    fn listener(protocol: &str, hosts: &[&str]) -> Fixture {
        let service = json!({"Name": "payments-api", "Hosts": hosts});
        let listener = json!({"Port": 8080, "Protocol": protocol, "Services": [service]});
        working_mesh().gateway(listener).linting("storefront")
    }

    fn all_http(fixture: Fixture) -> Fixture {
        fixture.entry("proxy-defaults", json!({"Name": "global", "Config": {"protocol": "http"}}))
    }

    #[test]
    fn a_service_uses_tcp_unless_an_entry_says_otherwise() {
        listener("http", &[]).fires(&RULE, &["\"payments-api\" uses tcp", "Protocol = \"http\""]);
        listener("tcp", &[]).silent(&RULE);
        all_http(listener("http", &[])).silent(&RULE);
    }

    #[test]
    fn service_defaults_beat_proxy_defaults() {
        all_http(listener("http", &[]))
            .entry("service-defaults", json!({"Name": "payments-api", "Protocol": "grpc"}))
            .fires(&RULE, &["uses grpc"]);
    }

    /// Edited: a host port is mapped to the listener.
    #[test]
    fn hosts_without_a_differing_mapped_port_get_a_note() {
        let mapped = |port: u16, hosts: &[&str]| {
            let service = json!({"Name": "payments-api", "Hosts": hosts});
            let ports = json!([{"Label": "in", "Value": port, "To": 8080}]);
            let gateway = working_mesh()
                .gateway(json!({"Port": 8080, "Protocol": "http", "Services": [service]}))
                .edit_group("storefront", |it| it["Networks"][0]["ReservedPorts"] = ports.clone());
            all_http(gateway.linting("storefront"))
        };
        let fault = mapped(9090, &["pay.example"]).fires(&RULE, &["pay.example:9090"]);
        assert_eq!(fault.severity, Severity::Note);
        mapped(9090, &["pay.example", "pay.example:9090"]).silent(&RULE);
        mapped(8080, &["pay.example"]).silent(&RULE);
        mapped(80, &["pay.example"]).silent(&RULE);
    }

    #[test]
    fn the_protocol_key_of_proxy_defaults_may_have_any_case() {
        for key in ["Protocol", "PROTOCOL"] {
            let entry = json!({"Name": "global", "Config": {key: "http"}});
            listener("http", &[]).entry("proxy-defaults", entry).silent(&RULE);
        }
    }
}
