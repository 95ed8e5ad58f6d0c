//! Shared parts of the faults that stop a proxy from getting its configuration.

use std::hash::Hash;

use itertools::Itertools;

use crate::model::mesh::{Bug, FailedStart, Member, Proxy};
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Alloc, Node};

pub const CA_FILE: &str = "<CA_FILE>";

/// The first fault that `check` finds among the member's suspect proxies.
pub fn first<'a>(
    cluster: &'a Cluster,
    member: &Member<'a>,
    check: fn(&Proxy<'a>) -> Seen<Option<Fault>>,
) -> Seen<Option<Fault>> {
    let diagnose = |proxy| Ok(check(proxy)?.map(|fault| with_symptoms(fault, proxy)));
    Ok(for_each::of(&member.suspects(cluster)?, diagnose)?.into_iter().next())
}

/// Only a closed port proves that the proxy fails. Otherwise the fault is a prediction.
///
/// `predicate` ends the summary. Faults merge only if they have the same `symptom`.
pub fn new(proxy: &Proxy, symptom: impl Hash, predicate: &str) -> Fault {
    let (member, group) = (&proxy.member, proxy.member.group());
    let names = in_same_state(proxy).into_iter().map(|alloc| &alloc.node_name);
    let nodes = names.chain([&proxy.node.name]).unique().collect_vec();
    let fault = Fault::warning(member, format!("{member} on {} {predicate}", list(&nodes)))
        .merge(
            (symptom, &nodes),
            format!("on {}, each proxy of jobs {{names}} {predicate}", list(&nodes)),
        )
        .also(nodes.into_iter().map(|name| Subject::node(name)))
        .in_job_file(group.job, member.path(""));
    if !proxy.is_not_listening() {
        return fault.likely();
    }
    Fault { severity: Severity::Error, ..fault }
        .note_while(proxy.is_fresh())
        .explains([State::ChecksCannotPass(group.into()), State::ProxyUnconfigured(member.into())])
}

/// The allocations whose proxies are likely to have the same fault.
fn in_same_state<'a>(proxy: &Proxy<'a>) -> Vec<&'a Alloc> {
    let running = proxy.member.running(proxy.cluster).unwrap_or_default().into_iter();
    running.filter(|(_, state)| *state == proxy.proxy_state).map(|(alloc, _)| alloc).collect()
}

/// For a proven cause that waiting cannot fix, unless a rollout is replacing the allocation.
pub fn lasting(fault: Fault, cluster: &Cluster, alloc: Option<&Alloc>) -> Fault {
    let is_current = |alloc: &Alloc| {
        let job = cluster.current_job(&alloc.into()).ok().flatten();
        job.is_some_and(|job| job.version == alloc.job_version)
    };
    match alloc.is_some_and(is_current) {
        true => Fault { severity: Severity::Error, unsettled: false, ..fault }.permanent(),
        false => fault,
    }
}

/// Where to get the CA of the certificate that the node's Consul agent serves.
pub fn consul_ca(proxy: &Proxy) -> &'static str {
    let uses_auto_encrypt = proxy.consul_agent().map(|agent| {
        let config = &agent.debug_config;
        agent.setting("auto_encrypt.tls").is_some_and(|is_on| *is_on == true)
            && config.cert_file.is_empty()
            && config.tls.grpc.cert_file.is_empty()
    });
    match uses_auto_encrypt {
        Some(true) => {
            "a file with the mesh CA from Consul's /v1/connect/ca/roots?pem=true, because the \
             agent gets its certificate from auto_encrypt"
        }
        Some(false) => "the CA that signed the Consul agent's certificate",
        None => {
            "the CA that signed the Consul agent's certificate. With auto_encrypt, that is the \
             mesh CA from Consul's /v1/connect/ca/roots?pem=true"
        }
    }
}

/// Adds the symptoms last, because the text output shows only the first few pieces of evidence.
fn with_symptoms(fault: Fault, proxy: &Proxy) -> Fault {
    let Some(alloc) = proxy.alloc.filter(|_| proxy.is_not_listening()) else { return fault };
    fault
        .with(proxy.complaint(), |fault, complaint| {
            fault.seen(format!("log of {}", proxy.task_name()), complaint.text())
        })
        .seen(
            consul::mesh_instances(&proxy.member.name, ""),
            format!("\"Connect Sidecar Listening\" is critical in allocation {}", alloc.short_id()),
        )
}

/// Completes a fault for tasks that never start. Only the first failure is quoted.
pub fn not_started(
    cluster: &Cluster,
    group: Group,
    failures: &[FailedStart],
    fault: Fault,
) -> Fault {
    fault
        .also(failures.iter().map(|failure| Subject::node(&failure.alloc.node_name)))
        .with(failures.first(), |fault, first| {
            let source =
                format!("allocation {} on {}", first.alloc.short_id(), first.alloc.node_name);
            fault.seen(source, first.alloc.quote(&first.event.message, "status"))
        })
        .note_while(
            !failures.is_empty() && failures.iter().all(|failure| failure.is_fresh(cluster)),
        )
        .explains([State::TasksCannotRun(group.into())])
}

pub fn with_known_bugs<'a>(fault: Fault, bugs: impl Iterator<Item = Bug<'a>>) -> Fault {
    bugs.fold(fault, |fault, bug| fault.seen(bug.source(), format!("known bug: {bug}")))
}

/// The source to cite for evidence from the Nomad client's settings.
pub fn client_source(proxy: &Proxy) -> String {
    format!("{} of {}", nomad::agent(), proxy.node.name)
}

/// A proxy gets its token and its bootstrap file only when its task starts.
pub fn replace(proxy: &Proxy) -> Vec<Step> {
    let others = proxy.alloc.map(|_| in_same_state(proxy)).unwrap_or_default();
    nomad_steps::replace(proxy.member.group(), proxy.alloc.into_iter().chain(others))
}

/// Edits and restarts the Nomad client of each node on which the proxy has the fault.
pub fn on_clients(proxy: &Proxy, edits: impl Fn(&AgentSteps) -> Vec<Step>) -> Vec<Step> {
    let others = in_same_state(proxy).into_iter();
    let others = others.map(|alloc| (alloc.node_id.as_str(), alloc.node_name.as_str()));
    let own = (proxy.node.id.as_str(), proxy.node.name.as_str());
    nomad_steps::on_clients(proxy.cluster, [own].into_iter().chain(others), edits)
}

pub fn consul_on<'a>(cluster: &Cluster<'a>, node: &Node) -> AgentSteps<'a> {
    AgentSteps::named(cluster, Product::Consul, node.consul_name().unwrap_or(&node.name))
}

/// A reload of Consul opens no port.
pub fn restart_consul(agent: &AgentSteps) -> [Step; 2] {
    [agent.restart(), Step::wait("the restarted Consul agent has a leader", 10)]
}

/// Sets the address of Consul's gRPC port for a proxy in host networking.
pub fn set_grpc_variable(fault: Fault, member: &Member, address: &str) -> Fault {
    let env = Edit::set(json!({"sidecar_task": {"env": {"CONSUL_GRPC_ADDR": address}}}));
    fault.edit_job(member.group().job, &member.path(""), env)
}

/// Sets these keys in the client's consul block. The value of one of them is [`CA_FILE`].
pub fn set_with_ca(proxy: &Proxy, settings: &serde_json::Value) -> Vec<Step> {
    let meaning = format!("the path of {}", consul_ca(proxy));
    let edit = |agent: &AgentSteps| agent.set("consul", settings.clone());
    on_clients(proxy, |agent| vec![edit(agent).blank_if_used(CA_FILE, &meaning)])
}

/// The settings with which the client connects to its Consul agent over HTTPS.
pub fn use_https(proxy: &Proxy) -> Vec<Step> {
    let address = proxy.link().map_or("127.0.0.1:8500", |link| &link.addr);
    let address = address.rsplit("://").next().unwrap_or(address);
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let port = proxy.consul_agent().map(|agent| agent.debug_config.https_port);
    let address = format!("{host}:{}", port.filter(|port| *port > 0).unwrap_or(8501));
    set_with_ca(proxy, &json!({"address": address, "ssl": true, "ca_file": CA_FILE}))
}

pub fn with_log_command(fault: Fault, proxy: &Proxy) -> Fault {
    let job = proxy.member.group().job_key();
    fault.with(proxy.alloc, |fault, alloc| {
        fault.look(
            job.command(&["alloc", "logs"], &["-stderr", alloc.short_id(), proxy.task_name()]),
        )
    })
}
