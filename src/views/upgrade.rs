//! The tables of `nclu what-if upgrade`.

use itertools::Itertools;

use crate::facts::{Cluster, Seen};
use crate::finding::Table;
use crate::model::upgrade::releases::{self, dotted};
use crate::model::upgrade::{Agent, Change, Upgrade};
use crate::snapshot::endpoints::nomad;
use crate::text::prose::{count, list};

pub fn tables(cluster: &Cluster) -> Seen<Vec<Table>> {
    let Some(upgrade) = Upgrade::proposed(cluster)? else { return Ok(Vec::new()) };
    let changes = upgrade.changes()?;
    Ok([order(&upgrade)].into_iter().chain(unseen(&upgrade, &changes)).collect())
}

fn order(upgrade: &Upgrade) -> Table {
    let (cluster, target) = (upgrade.cluster, upgrade.target);
    let title = format!("The upgrade to Nomad {}", dotted(target));
    let mut table = Table::new("upgrade-order", title, &["step", "agents", "from", "to"]);
    let Some(start) = upgrade.start() else {
        table.note(format!("No agent runs a release before {}.", dotted(target)));
        return table;
    };
    let (servers, clients): (Vec<_>, Vec<_>) =
        upgrade.agents.iter().partition(|agent| agent.server.is_some());
    // With the leader last, the servers hold only one election.
    let servers = servers.into_iter().map(|server| (server.is_leader(cluster), server));
    let servers =
        servers.sorted_by_key(|(is_leader, server)| (*is_leader, server.name)).collect_vec();
    let path = releases::path(start, target);
    for (index, &stop) in path.iter().enumerate() {
        // An agent that is in the series of a stop on the way can stay as it is.
        let before = |agent: &Agent| {
            let earlier = path[..index].last().filter(|earlier| agent.release[..2] < earlier[..2]);
            earlier.copied().unwrap_or(agent.release)
        };
        let mut add = |agents: String, all: &[&Agent]| {
            let from = all.iter().map(|agent| before(agent)).sorted().dedup();
            let step = (table.rows.len() + 1).to_string();
            table.row([step, agents, list(from.map(dotted)), dotted(stop)]);
        };
        let is_behind = |it: &Agent| {
            if stop == target { it.release < stop } else { it.release[..2] < stop[..2] }
        };
        for (is_leader, server) in servers.iter().filter(|(_, server)| is_behind(server)) {
            let role = if *is_leader { ", the leader" } else { "" };
            add(format!("server {}{role}", server.name), &[server]);
        }
        let behind = clients.iter().copied().filter(|client| is_behind(client)).collect_vec();
        if !behind.is_empty() {
            let names = list(behind.iter().map(|client| client.name).sorted());
            add(format!("{}: {names}", count(behind.len(), "client")), &behind);
        }
    }
    table.note(
        "First save the state with `nomad operator snapshot save FILE`, because an upgrade cannot \
         be undone. After each server, wait until `nclu doctor` finds the servers healthy.",
    );
    let skipped = releases::skipped(start, target).filter(|series| !path.contains(series));
    let skipped = skipped.map(dotted).collect_vec();
    if !skipped.is_empty() {
        table.note(format!("It is safer to stop at {} too.", list(skipped)));
    }
    let newer = upgrade.agents.iter().filter(|agent| agent.release > target).collect_vec();
    if !newer.is_empty() {
        let names = list(newer.iter().map(|agent| agent.name));
        table.note(format!("These agents run a later release, and must keep it: {names}."));
    }
    let members = cluster.get(nomad::members()).into_iter().flat_map(|pool| &pool.members);
    if !members.map(|member| &member.tags.region).all_equal() {
        table.note("This is one region. Upgrade the servers of the authoritative region first.");
    }
    table
}

/// The changes of which nclu cannot see whether they matter here.
fn unseen(upgrade: &Upgrade, changes: &[&Change]) -> Option<Table> {
    let title = "Changes to check yourself";
    let mut table = Table::new("upgrade-unseen", title, &["release", "change"]);
    for change in changes.iter().filter(|change| change.uses.is_none()) {
        table.row([dotted(change.first_for(upgrade.target)), change.cause.clone()]);
    }
    (!table.rows.is_empty()).then_some(table)
}
