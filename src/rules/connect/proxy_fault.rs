//! What the faults that keep a proxy from its configuration have in common.

use std::hash::Hash;

use itertools::Itertools;

use crate::model::mesh::{Bug, FailedStart, Member, Proxy};
use crate::rules::prelude::*;

/// The fault of the first of the member's suspect proxies that has one.
pub fn first<'a>(
    cluster: &'a Cluster,
    member: &Member<'a>,
    check: fn(&Proxy<'a>) -> Seen<Option<Fault>>,
) -> Seen<Option<Fault>> {
    let diagnose = |proxy| Ok(check(proxy)?.map(|fault| with_symptoms(fault, proxy)));
    Ok(for_each::of(&member.suspects(cluster)?, diagnose)?.into_iter().next())
}

/// Only a closed port shows that the proxy fails. Otherwise the fault is a forecast.
///
/// `predicate` ends the summary, and `symptom` is the value that it stands for.
pub fn new(proxy: &Proxy, symptom: impl Hash, predicate: &str) -> Fault {
    let (member, group) = (&proxy.member, proxy.member.group());
    let running = member.running(proxy.cluster).unwrap_or_default();
    let alike = running.iter().filter(|(_, proxy_state)| *proxy_state == proxy.proxy_state);
    let nodes =
        alike.map(|(alloc, _)| &alloc.node_name).chain([&proxy.node.name]).unique().collect_vec();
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
        .explains([State::ChecksCannotPass(group.into())])
}

/// These come last, because the text form shows only the first few pieces of evidence.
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

/// A fault for tasks that never start. The first failure speaks for all.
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

pub fn citing<'a>(fault: Fault, bugs: impl Iterator<Item = Bug<'a>>) -> Fault {
    bugs.fold(fault, |fault, bug| fault.seen(bug.source(), format!("known bug: {bug}")))
}

/// The Nomad agent's settings, as evidence names them.
pub fn client_of(proxy: &Proxy) -> String {
    format!("{} of {}", nomad::agent(), proxy.node.name)
}

/// A proxy is given its token and its bootstrap file when its task starts.
pub fn replacing(fault: Fault, proxy: &Proxy) -> Fault {
    let job = proxy.member.group().job_key();
    fault.with(proxy.alloc, |fault, alloc| {
        fault.command(job.command(&["alloc", "stop"], &[alloc.short_id()]))
    })
}

pub fn reading_log(fault: Fault, proxy: &Proxy) -> Fault {
    let job = proxy.member.group().job_key();
    fault.with(proxy.alloc, |fault, alloc| {
        fault.command(
            job.command(&["alloc", "logs"], &["-stderr", alloc.short_id(), proxy.task_name()]),
        )
    })
}
