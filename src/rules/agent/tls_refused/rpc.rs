//! TLS between an agent and the servers of its own product.

use crate::model::agent::{MAX_PEERS, Sign, Suspect, evidence};
use crate::parse::error::ErrorKind::{self, *};
use crate::parse::error::agent_log::Activity::{Rpc, Starting};
use crate::parse::error::{Error, Part};
use crate::rules::agent::fixes::diagnose_on;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::agent::OwnCertificate;

const CLUSTER_CA: &str = "the CA that has signed the servers' certificates";
const OWN_CERTIFICATE: &str = "a certificate for this agent from the cluster's CA";
const OWN_REFUSED: &[ErrorKind] = &[ClientCertificateRefused, ClientCertificateDemanded];
/// A server that refuses a connection may close it before the caller has read the reason.
const CLOSED: &[ErrorKind] = &[EndOfFile, ConnectionReset, SessionClosed, NotTls];

pub fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    if !agent.is_cut_off() {
        return None;
    }
    let checks = [
        gets_no_certificate,
        refuses_server,
        half_a_pair,
        own_certificate,
        one_side_only,
        refuses_peer,
    ];
    let fault = checks.iter().find_map(|check| check(cluster, agent))?;
    Some(fault.explains(agent.is_connected.then(|| State::CertificateRefused(agent.product()))))
}

fn gets_no_certificate<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    // Servers with allow_tls turn on the mesh, whose CA issues the certificates.
    let logged = agent.error(&[Rpc, Starting], &[AutoEncryptOff, ConnectDisabled]);
    let logged = logged.filter(|logged| logged.error.is(OwnUpdateFailed))?;
    let fault = agent
        .kept_out("gets no certificate from its servers")
        .cause("the agent has auto_encrypt.tls, but the servers do not have auto_encrypt.allow_tls")
        .logged_by(agent, logged)
        .written_in(agent, ["auto_encrypt.tls"]);
    let hosts = agent.config.join_hosts();
    let steps = hosts.iter().take(MAX_PEERS).flat_map(|host| {
        let server = AgentSteps::named(cluster, Product::Consul, host);
        let rejoined = Step::wait(format!("the server at {host} has a leader again"), 10);
        [server.set("auto_encrypt.allow_tls", true), server.restart_server(), rejoined]
    });
    let text = "set auto_encrypt.allow_tls on each server, restart the servers one at a time";
    Some(fault.fix_and_restart(agent, text, steps))
}

fn refuses_server<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let fault = agent.kept_out("refuses the certificate of its servers");
    let (error, fault) = match agent.error(&[Rpc, Starting], &[BadCertificate]) {
        Some(logged) => (logged.error.clone(), fault.logged_by(agent, logged)),
        None => {
            let error = super::error_in_reply(cluster, agent.product());
            let error = error.filter(|_| agent.is_connected)?;
            (error.clone(), fault.seen("the agent's reply to /v1/status/leader", error))
        }
    };
    let ca = agent.config.rpc_tls_key("ca_file");
    Some(match () {
        _ if error.is(UnknownAuthority) && has_changed(cluster, agent, &ca) => {
            outdated(fault, agent, &ca)
        }
        _ if error.is(UnknownAuthority) => {
            let edit = agent.steps().ask(&ca, "<CA_FILE>", CLUSTER_CA);
            fault
                .cause(format!(
                    "the server's certificate is not from the CA in {}",
                    agent.setting(&ca)
                ))
                .written_in(agent, [&ca])
                .fix_and_restart(agent, format!("set {ca} to {CLUSTER_CA}"), [edit])
        }
        _ if error.is(CertificateForOtherName) => wrong_name(fault, cluster, agent, &error),
        _ if error.is(NoNameInCertificate) => fault
            .cause(
                "the server's certificate has no DNS name as a subject alternative name. The \
                 agent does not look at the Common Name",
            )
            .fix(Risk::Safe, "give the server a new certificate")
            .steps(renew_on_server(cluster, agent, &error)),
        _ if error.is(CertificateExpired) => fault
            .cause("by this host's clock, the server's certificate has expired or is not valid yet")
            .fix(Risk::Safe, "if this host's clock is right, give the server a new certificate")
            .steps(renew_on_server(cluster, agent, &error)),
        _ => fault
            .cause(format!("the server's certificate fails the check with {error}"))
            .fix(Risk::Safe, "give the server a new certificate")
            .steps(renew_on_server(cluster, agent, &error)),
    })
}

/// The steps on the server that the error names, or else on the first server in the agent's files.
fn renew_on_server(cluster: &Cluster, agent: &Suspect, error: &Error) -> Vec<Step> {
    let (config, product) = (&agent.config, agent.product());
    let in_error = error.parts(Part::Address).filter_map(|it| Some(it.rsplit_once(':')?.0));
    let mut hosts = in_error.chain(config.join_hosts());
    let host = hosts.find(|host| !host.parse().is_ok_and(|ip| agent.is_own(ip)));
    let server = AgentSteps::named(cluster, product, host.unwrap_or("the server"));
    let flag = match product {
        Product::Nomad => format!("-region={}", config.text("region").unwrap_or("global")),
        _ => format!("-dc={}", config.text("datacenter").unwrap_or("dc1")),
    };
    let meaning = format!(
        "a new certificate from the cluster's CA, as `{} tls cert create -server {flag}` writes it",
        product.program()
    );
    let edits = server.ask_for_certificate(&config.rpc_tls_key("cert_file"), meaning);
    let retried = Step::wait(format!("{} has tried again", agent.name), 35);
    edits.into_iter().chain([server.restart_server(), retried]).collect()
}

fn wrong_name<'s>(
    fault: Fault,
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    error: &Error,
) -> Fault {
    let (names, wanted) = error.certificate_names().unwrap_or((vec!["other names"], "its name"));
    let keys = match agent.product() {
        Product::Nomad => &["region"][..],
        _ => &["datacenter", "domain"],
    };
    let settings = list(keys);
    let fault = fault
        .cause(format!(
            "the agent wants {wanted}, from its {settings}. The server's certificate is only \
             for {}",
            list(&names)
        ))
        .written_in(agent, keys)
        .written_in(agent, [agent.config.rpc_tls_key("verify_server_hostname")]);
    // Gossip has accepted the agent's datacenter, so only its domain can differ from the server's.
    let start = format!("server.{}.", agent.config.text("datacenter").unwrap_or("dc1"));
    let theirs = names.iter().find_map(|name| name.strip_prefix(&start));
    if let Some(domain) = theirs.filter(|_| agent.product() == Product::Consul) {
        let text =
            format!("issue the server a certificate for {wanted}. Or set domain to {domain}");
        return fault.fix_and_restart(agent, text, [agent.steps().set("domain", domain)]);
    }
    let own = agent.config.text("region").unwrap_or("global");
    let is_same = agent.server(cluster).is_some_and(|server| server.config.region == own);
    let condition =
        if is_same { String::new() } else { format!("if the server has that {}, ", keys[0]) };
    fault
        .caused_by((!is_same).then(|| State::AgentRefused(agent.product(), agent.name.clone())))
        .fix(
            Risk::Safe,
            format!("{condition}issue a certificate for {wanted}, and give it to the server"),
        )
        .steps(renew_on_server(cluster, agent, error))
}

/// With only one of the two settings, an agent starts without a certificate and says nothing.
fn half_a_pair<'s>(_: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let keys = ["cert_file", "key_file"].map(|name| agent.config.rpc_tls_key(name));
    let is_set = |key: &&String| agent.config.text(key).is_some_and(|file| !file.is_empty());
    let (set, unset): (Vec<_>, Vec<_>) = keys.iter().partition(is_set);
    let (&[set], &[unset]) = (&set[..], &unset[..]) else { return None };
    let meaning = format!("the other half of the pair with {}", agent.setting(set));
    let fault = agent
        .kept_out("has no certificate")
        .cause(format!("the agent has {set} and no {unset}, so it loads neither"))
        .written_in(agent, [set])
        .fix_and_restart(
            agent,
            format!("set {unset}"),
            [agent.steps().ask(unset, "<FILE>", meaning)],
        );
    agent.is_complete().then_some(fault)
}

fn own_certificate<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let refused = agent.error(&[Rpc, Starting], OWN_REFUSED);
    let logged = refused.or_else(|| agent.error(&[Rpc], CLOSED));
    let is_unexplained = agent.log.is_none() && !agent.has(Sign::NoLeader);
    if !agent.config.calls_with_tls() || (logged.is_none() && !is_unexplained) {
        return None;
    }
    let key = agent.config.rpc_tls_key("cert_file");
    let fault = agent
        .kept_out("has a certificate that its servers refuse")
        .with(logged, |fault, logged| fault.logged_by(agent, logged));
    if refused.is_some() && has_changed(cluster, agent, &key) {
        return Some(outdated(fault, agent, &key));
    }
    let own = agent.files(cluster).and_then(|files| files.certificate.as_ref());
    let (fault, certificate) = (fault.written_in(agent, [&key]), agent.setting(&key));
    let fault = match own.and_then(|own| flaw(cluster, agent, own)) {
        Some(flaw) => fault.cause(format!("the certificate in {certificate} {flaw}")),
        None if refused.is_none() => return None,
        None if agent.config.get(&key).is_none() => {
            fault.cause(format!("the servers demand a certificate, and the agent has no {key}"))
        }
        None => fault
            .cause(format!("the servers do not trust the CA of the certificate in {certificate}"))
            .likely(),
    };
    let replace = format!("set {key} to {OWN_CERTIFICATE}");
    let fault = match own.and_then(possible_intermediate).zip(agent.config.text(&key)) {
        Some((issuer, file)) => {
            const BLANK: &str = "<INTERMEDIATE_FILE>";
            let append = (agent.run(Risk::Safe, ["cat", BLANK]).piped_to(["tee", "-a", file]))
                .to("complete the chain")
                .blank(
                    BLANK,
                    format!("the certificate of {issuer}, and of each CA up to the root"),
                );
            let text = format!(
                "if {issuer} is an intermediate CA of the cluster's CA, append its certificate to \
                 {file} (otherwise {replace})"
            );
            fault.fix_and_restart(agent, text, [append])
        }
        None => {
            let edits = agent.steps().ask_for_certificate(&key, OWN_CERTIFICATE);
            fault.fix_and_restart(agent, replace, edits)
        }
    };
    Some(if logged.is_some() { fault } else { fault.likely() })
}

/// The issuer of a certificate whose chain does not reach the agent's CA. `tls ca create` makes
/// only root CAs.
fn possible_intermediate(own: &OwnCertificate) -> Option<&str> {
    let issuer = own.certificate.issuer_name();
    let is_root = ["Nomad Agent CA", "Consul Agent CA"].iter().any(|it| issuer.starts_with(it));
    (own.is_from_own_ca == Some(false) && !is_root).then_some(issuer)
}

/// What a server with the agent's own CA and region would not accept.
fn flaw(cluster: &Cluster, agent: &Suspect, own: &OwnCertificate) -> Option<String> {
    let (certificate, config) = (&own.certificate, &agent.config);
    let age = |time| agent.host.age(time, cluster.snapshot);
    let role = if config.is_server() { "server" } else { "client" };
    let region = config.text("region").unwrap_or("global");
    let names = [role, "server", "*"].map(|role| format!("{role}.{region}.nomad"));
    let lacks_name = config.is_on("tls.verify_server_hostname")
        && !certificate.names.iter().any(|name| names.contains(name));
    Some(match () {
        _ if age(certificate.not_after).is_positive() => {
            format!("expired {} ago", duration(age(certificate.not_after)))
        }
        _ if age(certificate.not_before).is_negative() => {
            format!("is not valid before {}", certificate.not_before)
        }
        _ if own.is_from_own_ca == Some(false) => {
            format!(
                "is issued by {}, and the file has no chain from that issuer to the CA in {}",
                certificate.issuer_name(),
                agent.setting(&config.rpc_tls_key("ca_file"))
            )
        }
        _ if !own.allows_client => "does not have the extended key usage clientAuth".to_owned(),
        _ if lacks_name => format!("is for {}, not for {}", list(&certificate.names), names[0]),
        _ => return None,
    })
}

fn one_side_only<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let logged = agent.error(&[Rpc], CLOSED)?;
    let uses_tls = agent.config.calls_with_tls();
    let (key, servers_use_tls) = match agent.product() {
        Product::Nomad => {
            let tls = agent.server(cluster).map(|server| &server.config.tls);
            (
                "tls.rpc".to_owned(),
                tls.map(|tls| if tls.rpc_upgrade_mode { uses_tls } else { tls.rpc }),
            )
        }
        _ => (agent.config.rpc_tls_key("verify_outgoing"), consul_servers_use_tls(cluster)),
    };
    // A server also closes connections when it stops, or has too many.
    let is_outside =
        [Sign::NotJoined, Sign::NoAnswer, Sign::CallsFail].iter().any(|it| agent.has(*it));
    let is_suspect = servers_use_tls.map_or(is_outside && !uses_tls, |theirs| theirs != uses_tls);
    if !is_suspect || !agent.is_complete() {
        return None;
    }
    let (config, steps) = (&agent.config, agent.steps());
    let (cause, text, edits) = match uses_tls {
        true => {
            // In Consul, this key turns on TLS too.
            let also = config.rpc_tls_key("verify_server_hostname");
            let also = (agent.product() == Product::Consul && config.is_on(&also)).then_some(also);
            (
                format!("the agent has {key}, but its servers do not use TLS for RPC"),
                format!("set up TLS on the servers. Or set {key} to false"),
                [&key].into_iter().chain(&also).map(|key| steps.set(key, false)).collect(),
            )
        }
        false => {
            let [ca, cert] = ["ca_file", "cert_file"].map(|name| config.rpc_tls_key(name));
            let mut edits = vec![steps.set(&key, true)];
            edits
                .extend(config.get(&ca).is_none().then(|| steps.ask(&ca, "<CA_FILE>", CLUSTER_CA)));
            if config.get(&cert).is_none() {
                edits.extend(steps.ask_for_certificate(&cert, OWN_CERTIFICATE));
            }
            (
                format!("the servers use TLS for RPC, but the agent does not have {key}"),
                format!("set {key} to true, with the cluster's CA and a certificate from that CA"),
                edits,
            )
        }
    };
    let fault = agent
        .kept_out("and its servers do not agree on TLS")
        .cause(cause)
        .logged_by(agent, logged)
        .written_in(agent, [&key])
        .fix_and_restart(agent, text, edits);
    // A Consul server that has a certificate may take plain connections too.
    let is_proven = servers_use_tls.is_some() && agent.product() == Product::Nomad;
    Some(if is_proven { fault } else { Fault { is_permanent: false, ..fault.likely() } })
}

fn consul_servers_use_tls(cluster: &Cluster) -> Option<bool> {
    let members = evidence(cluster, consul::members).ok()??;
    let mut servers = members.iter().filter(|member| member.tags.role == "consul").peekable();
    servers.peek()?;
    Some(servers.any(|server| server.tags.use_tls.is_some()))
}

/// A server without a leader, which another server calls with a certificate that it refuses.
fn refuses_peer<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let logged = agent.error_from_peer(cluster, &[BadCertificate])?;
    let (peer, ca) = (logged.error.socket()?.0, agent.config.rpc_tls_key("ca_file"));
    let fault = agent
        .kept_out(format!("refuses the certificate of {peer}"))
        .cause(format!("the check against {} fails with {}", agent.setting(&ca), logged.error))
        .logged_by(agent, logged)
        .written_in(agent, [&ca]);
    let text = format!("run nclu on {peer} as root, to check its certificate");
    Some(fault.fix(Risk::Safe, text).step(diagnose_on(peer)))
}

fn has_changed<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, key: &str) -> bool {
    let (files, path) = (agent.files(cluster), agent.config.text(key));
    files.zip(path).is_some_and(|(files, path)| files.changed.iter().any(|it| it == path))
}

fn outdated(fault: Fault, agent: &Suspect, key: &str) -> Fault {
    fault
        .cause(format!("{} changed after the agent had read the file", agent.setting(key)))
        .likely()
        .written_in(agent, [key])
        .fix(Risk::Safe, format!("restart {}", agent.product()))
        .step(agent.restart())
}
