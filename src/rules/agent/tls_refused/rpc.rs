//! TLS between an agent and the servers of its own product.

use crate::model::agent::{Sign, Suspect, evidence};
use crate::parse::error::Error;
use crate::parse::error::ErrorKind::{self, *};
use crate::parse::error::agent_log::Activity::{Rpc, Starting};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::agent::OwnCertificate;

const OWN_REFUSED: &[ErrorKind] = &[ClientCertificateRefused, ClientCertificateDemanded];
/// A server that refuses a connection may close it before the caller has read the reason.
const CLOSED: &[ErrorKind] = &[EndOfFile, ConnectionReset, SessionClosed, NotTls];

pub fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    if !agent.is_cut_off() {
        return None;
    }
    let checks =
        [gets_no_certificate, refuses_server, own_certificate, one_side_only, refuses_peer];
    let fault = checks.iter().find_map(|check| check(cluster, agent))?;
    Some(fault.explains(agent.is_connected.then(|| State::CertificateRefused(agent.product()))))
}

fn gets_no_certificate<'s>(_: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    // Servers with allow_tls turn on the mesh, whose CA issues the certificates.
    let logged = agent.error(&[Rpc, Starting], &[AutoEncryptOff, ConnectDisabled]);
    let logged = logged.filter(|logged| logged.error.is(OwnUpdateFailed))?;
    let fault = agent
        .kept_out("gets no certificate from its servers")
        .cause("the agent has auto_encrypt.tls, but the servers do not have auto_encrypt.allow_tls")
        .logged_by(agent, logged)
        .written_in(agent, ["auto_encrypt.tls"]);
    let steps = ["set auto_encrypt.allow_tls on the servers", "restart the servers one at a time"];
    Some(fault.fix_steps(Risk::MayInterrupt, steps))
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
            let edit = format!("set {ca} to the CA that has signed the servers' certificates");
            fault
                .cause(format!(
                    "the server's certificate is not from the CA in {}",
                    agent.setting(&ca)
                ))
                .written_in(agent, [&ca])
                .fix_steps(agent.restart_risk(), [edit, agent.restart_step()])
        }
        _ if error.is(CertificateForOtherName) => wrong_name(fault, cluster, agent, &error),
        _ if error.is(CertificateExpired) => fault
            .cause("by this host's clock, the server's certificate has expired or is not valid yet")
            .fix(
                Risk::Safe,
                "check this host's clock. Then issue a new certificate for the server",
            ),
        _ => fault
            .cause(format!("the server's certificate fails the check with {error}"))
            .fix(Risk::Safe, "issue a new certificate for the server, and reload the server"),
    })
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
    let reissue = format!("issue a certificate for {wanted}, and put it on the server");
    let own = agent.config.text("region").unwrap_or("global");
    match agent.server(cluster).map(|server| server.config.region == own) {
        Some(true) => fault.fix_steps(Risk::Safe, [&reissue, "send SIGHUP to the server"]),
        _ => fault.caused_by([State::AgentRefused(agent.product(), agent.name.clone())]).fix_steps(
            agent.restart_risk(),
            [
                format!("compare the agent's {settings} with the server's"),
                format!("if they differ, use the server's, and {}", agent.restart_step()),
                format!("otherwise, {reissue}"),
            ],
        ),
    }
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
    let edit =
        format!("issue a certificate for this agent from the cluster's CA, and put it in {key}");
    let fault = fault.fix_steps(agent.restart_risk(), [edit, agent.restart_step()]);
    Some(if logged.is_some() { fault } else { fault.likely() })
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
            format!("is not from the CA in {}", agent.setting(&config.rpc_tls_key("ca_file")))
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
    let (cause, edit) = match uses_tls {
        true => (
            format!("the agent has {key}, but its servers do not use TLS for RPC"),
            format!("set {key} = false, or set up TLS on the servers"),
        ),
        false => (
            format!("the servers use TLS for RPC, but the agent does not have {key}"),
            format!("set {key} = true, with the cluster's CA and a certificate from that CA"),
        ),
    };
    let fault = agent
        .kept_out("and its servers do not agree on TLS")
        .cause(cause)
        .logged_by(agent, logged)
        .written_in(agent, [&key])
        .fix_steps(agent.restart_risk(), [edit, agent.restart_step()]);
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
    Some(fault.fix(Risk::Safe, format!("run nclu on {peer} as root, to check its certificate")))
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
        .fix(agent.restart_risk(), agent.restart_step())
}
