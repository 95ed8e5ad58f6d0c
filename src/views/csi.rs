//! The tables of `nclu csi`: stored and real plugin counts, and the claims on each volume.

use crate::facts::{Cluster, JobKey, Seen};
use crate::finding::Table;
use crate::model::csi::plugin_count;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Plugin, Volume, short_id};
use crate::text::prose::list;

pub fn tables(cluster: &Cluster, only: Option<&str>) -> Seen<Vec<Table>> {
    let is_selected = |plugin: &str| only.is_none_or(|only| only == plugin);
    let mut plugins = Table::new(
        "csi-plugins",
        "CSI plugins (healthy/expected)",
        &["plugin", "kind", "stored", "real", "jobs", "state"],
    );
    let listed = cluster.plugins()?;
    if listed.is_empty() {
        plugins.note("The cluster has no CSI plugins.");
    }
    listed
        .into_iter()
        .filter(|plugin| is_selected(&plugin.id))
        .for_each(|plugin| add_plugin_rows(cluster, plugin, &mut plugins));

    let mut volumes = Table::new(
        "csi-volumes",
        "CSI volumes",
        &["volume", "namespace", "plugin", "schedulable", "claims"],
    );
    let in_scope = |volume: &&Volume| {
        is_selected(&volume.plugin_id)
            && cluster.scope.namespace.iter().all(|only| *only == volume.namespace)
    };
    for volume in cluster.get_some(nomad::volumes()).into_iter().flatten().filter(in_scope) {
        let claims = claims(cluster, volume).map_or("not seen".to_owned(), list);
        volumes.row([
            volume.id.as_str(),
            &volume.namespace,
            &volume.plugin_id,
            if volume.schedulable { "yes" } else { "no" },
            &claims,
        ]);
    }
    Ok([plugins].into_iter().chain((!volumes.rows.is_empty()).then_some(volumes)).collect())
}

fn add_plugin_rows(cluster: &Cluster, plugin: &Plugin, table: &mut Table) {
    let Ok(sides) = plugin_count(cluster, plugin) else {
        let stored = [
            ("controller", plugin.controllers_healthy, plugin.controllers_expected),
            ("node", plugin.nodes_healthy, plugin.nodes_expected),
        ];
        for (side, healthy, expected) in stored {
            table.row([
                &plugin.id,
                side,
                &format!("{healthy}/{expected}"),
                "not seen",
                "not seen",
                "not seen",
            ]);
        }
        return;
    };
    let is_orphaned = sides.iter().all(|side| side.groups.is_empty());
    for side in sides
        .iter()
        .filter(|side| is_orphaned || !side.groups.is_empty() || side.stored.expected > 0)
    {
        let state = match () {
            _ if is_orphaned => "left behind",
            _ if side.is_down() => "down",
            _ if side.is_stale() => "stale count",
            _ if side.stored != side.real => "changing",
            _ => "ok",
        };
        let jobs = list(side.by_job.keys().map(|job| &job.id));
        table.row([
            &plugin.id,
            &side.side.to_string(),
            &side.stored.to_string(),
            &side.real.to_string(),
            &jobs,
            state,
        ]);
    }
}

fn claims(cluster: &Cluster, listed: &Volume) -> Seen<Vec<String>> {
    if !listed.is_claimed() {
        return Ok(Vec::new());
    }
    let holder = |id| {
        let state = cluster
            .alloc(id)?
            .map(|alloc| format!("{}, {}", JobKey::from(alloc).id, alloc.client_status));
        Ok(format!("{} ({})", short_id(id), state.as_deref().unwrap_or("gone")))
    };
    cluster.get(nomad::volume(&listed.id, &listed.namespace))?.claims().map(holder).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn shows_stored_and_real_counts_for_controllers_and_nodes() {
        let tables = Fixture::recorded("csi-controller-count-2")
            .later(60)
            .ask(|cluster| tables(cluster, None).unwrap());
        let rows: Vec<Vec<_>> = tables[0].rows.iter().map(|row| row.values().collect()).collect();
        assert_eq!(
            rows,
            [
                ["disks", "controller", "1/2", "1/1", "ebs-controller", "stale count"],
                ["disks", "node", "2/2", "2/2", "ebs-nodes", "ok"]
            ]
        );
    }
}
