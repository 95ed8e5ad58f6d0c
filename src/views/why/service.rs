//! The steps of a service that no job owns, up to the first step that fails.

use itertools::Itertools;

use super::life::COLUMNS;
use crate::facts::{Cluster, Seen};
use crate::finding::Table;
use crate::model::agent::outsiders;
use crate::model::registry::FailedCheck;
use crate::snapshot::consul::Instance;
use crate::text::prose::{count, list};

pub fn table(cluster: &Cluster, name: &str) -> Seen<Table> {
    let consul = cluster.consul().inspect_err(|gap| cluster.require(gap))?;
    let all = consul.instances(name).inspect_err(|gap| cluster.require(gap))?.iter().collect_vec();
    let mut table = Table::new("service-life", format!("service \"{name}\""), COLUMNS);
    let nodes = |instances: &[&Instance]| list(instances.iter().map(|it| &it.node.name).unique());
    if all.is_empty() {
        table.row(["registered", "failed", "the catalog has no instance"]);
        return Ok(table);
    }
    table.row([
        "registered",
        "ok",
        &format!("{} on {}", count(all.len(), "instance"), nodes(&all)),
    ]);

    let outsiders = cluster.without_gaps(|| outsiders(cluster)).unwrap_or_default();
    let is_outside = |it: &&Instance| outsiders.iter().any(|node| node.name == it.node.name);
    let (outside, inside): (Vec<_>, Vec<_>) = all.iter().copied().partition(is_outside);
    let (dead, alive): (Vec<_>, Vec<_>) = inside.into_iter().partition(|it| it.is_on_dead_agent());
    let result = if alive.is_empty() { "failed" } else { "ok" };
    table.row(["agent alive", result, ""]);
    for (state, instances) in [("is down", dead), ("is not a gossip member", outside)] {
        if !instances.is_empty() {
            table.line("because", format!("Consul {state} on {}", nodes(&instances)));
        }
    }
    if alive.is_empty() {
        return Ok(table);
    }

    let (passing, failing): (Vec<_>, Vec<&Instance>) = alive.iter().partition(|it| it.is_passing());
    let result = if passing.is_empty() { "failed" } else { "ok" };
    table.row(["healthy", result, &format!("{} of {} passing", passing.len(), all.len())]);
    if let Some(sample) = failing.first() {
        for check in FailedCheck::of_instance(cluster, sample) {
            table.line("because", format!("on {}, {check}", sample.node.name));
        }
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn last_row(recording: &str, service: &str) -> String {
        let table = Fixture::recorded(recording).ask(|cluster| table(cluster, service).unwrap());
        table.rows.last().unwrap().values().join(" | ")
    }

    #[test]
    fn stops_at_the_first_step_that_fails() {
        assert_eq!(last_row("consul-alone-1", "invoices"), "healthy | ok | 1 of 1 passing");
        let failing = last_row("consul-alone-7", "invoices");
        assert!(
            failing.starts_with("healthy | failed") && failing.contains("refused"),
            "{failing}"
        );
        assert_eq!(
            last_row("consul-agent-down-1", "orders-api"),
            "agent alive | failed | Consul is down on worker-1"
        );
    }
}
