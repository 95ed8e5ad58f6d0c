//! The tables of `nclu connect`: each mesh service's path, hop by hop.

mod calls;
mod hop;
mod proxy;
#[cfg(test)]
mod tests;

use hop::{Diagnosis, Hop, State};

use crate::facts::Cluster;
use crate::finding::{Fault, Subject, Table, View};
use crate::model::mesh::Member;

/// With more services than this, a path is shown only if it has a fault or its job was named.
const MAX_PATHS: usize = 8;

pub fn view(cluster: &Cluster, faults: &[Fault]) -> View {
    let members: Vec<_> = Member::in_scope(cluster).collect();
    let diagnosis = Diagnosis { cluster, faults };
    let mut tables = if members.len() <= MAX_PATHS || !cluster.scope.jobs.is_empty() {
        members.iter().map(|member| path(diagnosis, member)).collect()
    } else {
        let faulty = members.iter().filter(|member| problems(faults, member).next().is_some());
        let paths = faulty.take(MAX_PATHS).map(|member| path(diagnosis, member));
        [overview(diagnosis, &members)].into_iter().chain(paths).collect::<Vec<_>>()
    };
    if !cluster.scope.is_about_jobs() {
        tables.extend(calls::foreign_gateways(diagnosis));
    }
    if tables.is_empty() && cluster.job_stubs().is_ok() {
        tables.push(Table::new(
            "mesh-path",
            "No job in scope has a service with a connect block",
            COLUMNS,
        ));
    }
    tables.into()
}

const COLUMNS: &[&str] = &["hop", "state", "detail"];

fn table(title: String, hops: impl IntoIterator<Item = Hop>) -> Table {
    let mut table = Table::new("mesh-path", title, COLUMNS);
    hops.into_iter().for_each(|hop| table.row([hop.name, hop.state.word(), &hop.detail]));
    table
}

fn path<'a>(diagnosis: Diagnosis<'a>, member: &Member<'a>) -> Table {
    let hops = [
        proxy::hops(diagnosis, member),
        calls::inbound(diagnosis, member),
        calls::outbound(diagnosis, member),
    ];
    table(format!("Service \"{}\" of {}", member.name, member.group()), hops.into_iter().flatten())
}

fn overview<'a>(diagnosis: Diagnosis<'a>, members: &[Member<'a>]) -> Table {
    let columns = &["service", "job", "proxies", "calls", "problems"];
    let mut table = Table::new("mesh-services", "Services in the mesh", columns);
    for member in members {
        let proxies = proxy::running(diagnosis.cluster, member);
        let proxies =
            if proxies.state == State::NotSeen { proxies.state.word() } else { &proxies.detail };
        table.row([
            &member.name,
            &member.group().job.id,
            proxies,
            &member.all_calls(diagnosis.cluster).len().to_string(),
            "",
        ]);
        problems(diagnosis.faults, member).for_each(|fault| table.line("problems", fault.rule));
    }
    table.note("`nclu connect JOB` shows each hop for the services of one job.");
    table
}

/// The problems of the member itself, and of its calls and listeners.
fn problems<'f>(faults: &'f [Fault], member: &Member) -> impl Iterator<Item = &'f Fault> + use<'f> {
    let own = Subject::from(member);
    let within = format!("{}/", own.part.as_deref().unwrap_or_default());
    faults.iter().filter(move |fault| {
        let subject = &fault.subjects[0];
        let is_part = (&subject.name, &subject.namespace) == (&own.name, &own.namespace)
            && subject.part.as_ref().is_some_and(|part| part.starts_with(&within));
        fault.is_problem() && (*subject == own || is_part)
    })
}
