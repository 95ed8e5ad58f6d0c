//! The tables of `nclu what-if`: where the work could go, the quorum, and who uses a job.

use itertools::Itertools;

use crate::facts::{Cluster, JobKey, Outage, Seen, WhatIf};
use crate::finding::{Table, View};
use crate::model::placement::{Displaced, Fit, Outcome, Relocation, Replacement, Usage};
use crate::model::what_if::{Critical, Delay, Fates, LostPlugin, LostService, Part, Users, Voters};
use crate::rules::what_if::cannot_start;
use crate::snapshot::Product;
use crate::text::prose::{count, list};

pub fn view(cluster: &Cluster) -> View {
    // A job can opt out of a rule, so the jobs are read even where no rule asks for them.
    cluster.jobs();
    let tables = match cluster.what_if() {
        Some(WhatIf::Outage(outage)) => of_outage(cluster, outage),
        Some(WhatIf::LoseEach) => critical_nodes(cluster).into_iter().collect(),
        Some(WhatIf::Stop(job)) => {
            cluster.required(|| cluster.job(job)).and(provided(cluster, job)).into_iter().collect()
        }
        Some(WhatIf::Upgrade(_)) => super::upgrade::tables(cluster).unwrap_or_default(),
        None => Vec::new(),
    };
    tables.into()
}

fn of_outage(cluster: &Cluster, outage: &Outage) -> Vec<Table> {
    let voters = if outage.is_drain { Vec::new() } else { Voters::all(cluster) };
    let mut tables = Vec::new();
    let relocation = Relocation::of(cluster, outage).ok();
    let displaced = Displaced::by(cluster, outage).ok();
    if let Some(displaced) = displaced.filter(|all| !all.is_empty() || relocation.is_some()) {
        let mut moves = moves(cluster, outage, &displaced, relocation.as_deref());
        if voters
            .iter()
            .any(|it| it.product == Product::Nomad && it.left_after(outage) < it.needed())
        {
            moves.note("Nomad would move nothing until it has a quorum again.");
        }
        tables.push(moves);
        let example = relocation.filter(|relocation| !relocation.example.is_empty());
        tables.extend(example.map(|relocation| loads(&displaced, &relocation)));
    }
    tables.extend(
        voters.iter().any(|it| !it.lost_in(outage).is_empty()).then(|| quorums(&voters, outage)),
    );
    tables
}

fn moves(
    cluster: &Cluster,
    outage: &Outage,
    all: &[Displaced],
    relocation: Option<&Relocation>,
) -> Table {
    let columns = &["group", "allocations", "from", "answer", "could_go_to"];
    let mut table = Table::new("what-if-moves", format!("Allocations after {outage}"), columns);
    for (at, displaced) in all.iter().enumerate() {
        let outcome = relocation.and_then(|relocation| relocation.outcomes[at].as_ref());
        table.row([
            label(all, at),
            displaced.allocs.len().to_string(),
            list(displaced.nodes()),
            answer(cluster, outage, displaced, outcome).to_owned(),
            outcome.map(|outcome| targets(cluster, outcome)).unwrap_or_default(),
        ]);
    }
    if all.is_empty() {
        table.note("No allocation would have to move.");
    }
    let nodes = outage.node_ids.iter().filter_map(|id| cluster.node_stub(id).ok()?);
    let states = nodes.filter_map(|node| match node.is_down() {
        true => Some((node.status.as_str(), &node.name)),
        false => node.drain.then_some(("draining", &node.name)),
    });
    for (state, names) in states.into_group_map().into_iter().sorted() {
        let verb = if names.len() == 1 { "is" } else { "are" };
        let names = list(names.iter().sorted());
        table
            .note(format!("{names} {verb} already {state}. `nclu doctor` shows what that breaks."));
    }
    table
}

/// `web`, `web/cache` or `web (shop)`, with the version if the group has several rows.
fn label(all: &[Displaced], at: usize) -> String {
    let group = all[at].group;
    let JobKey { id, namespace } = group.job_key();
    let name = if group.job.task_groups.len() > 1 { format!("{id}/{}", group.name) } else { id };
    let name = if namespace == "default" { name } else { format!("{name} ({namespace})") };
    let is_same =
        |it: &&Displaced| it.group.name == group.name && it.group.job_key() == group.job_key();
    match all.iter().filter(is_same).count() {
        1 => name,
        _ => format!("{name} version {}", group.job.version),
    }
}

fn answer(
    cluster: &Cluster,
    outage: &Outage,
    displaced: &Displaced,
    outcome: Option<&Outcome>,
) -> &'static str {
    match (displaced.replacement, outcome.map(|outcome| &outcome.fit)) {
        (Replacement::NoneForSystemJob, _) => "stops with the node",
        (Replacement::NoneForBatchJob, _) => "runs until the deadline",
        (Replacement::Forbidden | Replacement::BehindBlockedCanary, _) => "is not replaced",
        (_, None) => "not checked",
        (_, Some(Fit::NotTogether(_))) => "cannot fit with the others",
        (_, Some(Fit::No { .. })) => "cannot fit",
        _ if cannot_start::is_certain(cluster, displaced.group) => "cannot start again",
        (_, Some(Fit::AnyOrder)) if Delay::of(outage, displaced).is_some() => "is replaced late",
        (_, Some(Fit::AnyOrder)) => "fits in any order",
        (_, Some(Fit::IfPackedWell(_))) => "fits only if packed well",
        (_, Some(Fit::Undecided(_))) => "may not fit",
        (_, Some(Fit::ByEviction(_))) => "may need preemption",
    }
}

fn targets(cluster: &Cluster, outcome: &Outcome) -> String {
    let nodes = outcome.node_ids.iter().filter_map(|id| cluster.node_stub(id).ok()?);
    let names = list(nodes.map(|node| &node.name).sorted());
    if outcome.has_all_nodes { names } else { format!("at least {names}") }
}

fn loads(all: &[Displaced], relocation: &Relocation) -> Table {
    let title = "One way to place them. The scheduler may choose other nodes";
    let mut table = Table::new("what-if-nodes", title, &["node", "would_take", "memory", "cpu"]);
    let share = |&Usage { before, after, total }: &Usage, unit: &str| {
        let [before, after] = [before, after].map(|used| used.saturating_mul(100) / total.max(1));
        format!("{before}% to {after}% of {total} {unit}")
    };
    for load in &relocation.example {
        let takes =
            load.takes.iter().map(|(&at, number)| format!("{number} of {}", label(all, at)));
        table.row([
            load.name.clone(),
            list(takes),
            share(&load.memory, "MB"),
            share(&load.cpu, "MHz"),
        ]);
    }
    table
}

fn quorums(all: &[Voters], outage: &Outage) -> Table {
    let columns = &["product", "voters", "alive", "lost", "left", "needed", "answer"];
    let mut table = Table::new("what-if-quorum", format!("Servers after {outage}"), columns);
    for voters in all {
        let (left, needed) = (voters.left_after(outage), voters.needed());
        let answer = match left.checked_sub(needed) {
            None => "no quorum",
            Some(0) => "quorum, with no server to spare",
            Some(_) => "quorum",
        };
        let [total, alive, left, needed] =
            [voters.total, voters.alive.len(), left, needed].map(|n| n.to_string());
        table.row([
            voters.product.to_string(),
            total,
            alive,
            list(voters.lost_in(outage)),
            left,
            needed,
            answer.to_owned(),
        ]);
    }
    table
}

fn critical_nodes(cluster: &Cluster) -> Seen<Table> {
    let critical = Critical::all(cluster)?;
    let title = "The nodes that the cluster cannot afford to lose";
    let mut table = Table::new("what-if-each", title, &["node", "without_it"]);
    for node in critical.iter() {
        table.row([node.name.as_str(), ""]);
        node.reasons.iter().for_each(|reason| table.line("without_it", reason));
    }
    let running = cluster.nodes()?.iter().filter(|node| !node.is_down()).count();
    table.note(format!(
        "nclu tried the servers and {}, one at a time, and found {}.",
        count(running, "client"),
        critical.len()
    ));
    Ok(table)
}

fn provided<'a>(cluster: &'a Cluster<'a>, job: &JobKey) -> Seen<Table> {
    let fates = Fates::of(cluster, |_| false)?;
    let (services, plugins) =
        (LostService::all(cluster, &fates)?, LostPlugin::all(cluster, &fates)?);
    let title = format!("What only {job} provides");
    let mut table = Table::new("what-if-stop", title, &["provides", "used_by"]);
    let users = (!services.is_empty()).then(|| Users::all(cluster)).transpose()?;
    for (lost, users) in services.iter().cartesian_product(&users) {
        let part = match &lost.parts[0] {
            Part::All => String::new(),
            Part::InMesh => " in the mesh".to_owned(),
            Part::Tagged(tag) => format!(" tagged \"{tag}\""),
        };
        let names = users.of(lost).into_iter().map(|user| user.name()).unique().collect_vec();
        if !lost.is_failing || !names.is_empty() {
            table.row([format!("service \"{}\"{part}", lost.name), list(names)]);
        }
    }
    for lost in &plugins {
        let names = lost.users.iter().map(|(group, _)| group.to_string()).unique();
        table.row([format!("{} plugin \"{}\"", lost.side, lost.id), list(names)]);
    }
    table.note(match table.rows.is_empty() {
        true => "nclu found no healthy service or plugin that only this job provides.",
        false => {
            "nclu sees the users that jobs and ingress gateways name. It does not see other \
             clients, or names that a program computes."
        }
    });
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::testing::replacements;

    fn shown(fixture: &Fixture) -> String {
        fixture.ask(|cluster| serde_json::to_string(&view(cluster).tables).unwrap())
    }

    /// Edited: worker-3 is down.
    #[test]
    fn a_node_that_is_down_already_is_called_so() {
        let drain = replacements().draining("worker-3");
        assert!(!shown(&drain).contains("already"));
        let down = drain.edit_node("worker-3", |node| node["Status"] = "down".into());
        assert!(shown(&down).contains("worker-3 is already down"));
    }

    /// Edited: one allocation of `pair` is a canary.
    #[test]
    fn two_rows_of_one_group_have_their_versions() {
        let drain = replacements().draining("worker-1");
        assert!(!shown(&drain).contains("pair version"));
        let both = drain.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            if alloc["Name"] == "pair.app[1]" {
                alloc["JobVersion"] = 1.into();
            }
        });
        assert!(["pair version 0", "pair version 1"].iter().all(|it| shown(&both).contains(it)));
    }
}
