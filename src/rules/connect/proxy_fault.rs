//! Shared parts of the faults that stop a proxy from getting its configuration.

use std::fmt::Display;
use std::hash::Hash;

use itertools::Itertools;

use crate::model::mesh::{Bug, FailedStart, Member, Proxy};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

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
    let running = member.running(proxy.cluster).unwrap_or_default();
    let in_same_state = running.iter().filter(|(_, proxy_state)| *proxy_state == proxy.proxy_state);
    let nodes = in_same_state
        .map(|(alloc, _)| &alloc.node_name)
        .chain([&proxy.node.name])
        .unique()
        .collect_vec();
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

/// Sets the fix, and numbers its steps only if there are several.
pub fn with_fix(fault: Fault, risk: Risk, steps: &[impl Display]) -> Fault {
    match steps {
        [only] => fault.fix(risk, only),
        _ => fault.fix_steps(risk, steps),
    }
}

pub fn with_known_bugs<'a>(fault: Fault, bugs: impl Iterator<Item = Bug<'a>>) -> Fault {
    bugs.fold(fault, |fault, bug| fault.seen(bug.source(), format!("known bug: {bug}")))
}

/// The source to cite for evidence from the Nomad client's settings.
pub fn client_source(proxy: &Proxy) -> String {
    format!("{} of {}", nomad::agent(), proxy.node.name)
}

/// Adds the command that replaces the allocation. A proxy gets its token and its bootstrap file
/// only when its task starts.
pub fn with_stop_command(fault: Fault, proxy: &Proxy) -> Fault {
    let job = proxy.member.group().job_key();
    fault.with(proxy.alloc, |fault, alloc| {
        fault.command(job.command(&["alloc", "stop"], &[alloc.short_id()]))
    })
}

pub fn with_log_command(fault: Fault, proxy: &Proxy) -> Fault {
    let job = proxy.member.group().job_key();
    fault.with(proxy.alloc, |fault, alloc| {
        fault.command(
            job.command(&["alloc", "logs"], &["-stderr", alloc.short_id(), proxy.task_name()]),
        )
    })
}
