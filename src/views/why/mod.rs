//! The tables of `nclu why`: a job's life up to the first step that fails, and if that is
//! placement, every node against every requirement.

mod life;
mod matrix;

use crate::finding::{Fault, Table};
use crate::model::placement::{Placement, Row};
use crate::model::{Cluster, Group, JobKey, Seen};

pub fn tables(cluster: &Cluster, key: &JobKey, faults: &[Fault]) -> Seen<Vec<Table>> {
    let line =
        |text: &str| Ok(vec![Table::new("job-life", format!("{key} {text}"), life::COLUMNS)]);
    let Some(stub) = cluster.job_stub(key)? else { return line("does not exist") };
    let in_scope = cluster.jobs();
    let Some(job) = in_scope.iter().find(|job| JobKey::from(**job) == *key) else {
        cluster.job(key)?;
        return line(if stub.stop {
            "is stopped, so nothing of it is meant to run"
        } else {
            "has ended"
        });
    };
    let mut tables = vec![life::table(cluster, job, faults)?];
    // The runs of a periodic job fail alike, so the first stands for all.
    let groups = in_scope.iter().filter(|run| {
        run.namespace == job.namespace && [&run.id, &run.parent_id].contains(&&job.id)
    });
    let mut shown = std::collections::HashSet::new();
    for group in groups.flat_map(|run| Group::all_of(run)) {
        let placement = Placement::of(cluster, group).ok().flatten();
        if let Some(placement) = placement
            .filter(|placement| is_worth_showing(placement))
            .filter(|_| shown.insert(&group.spec.name))
        {
            tables.push(matrix::table(group, &placement));
        }
    }
    Ok(tables)
}

/// A system job that skips a node for want of a driver or volume has no fault, but may surprise.
fn is_worth_showing(placement: &Placement) -> bool {
    let is_passed_over =
        |row: &Row| !row.is_meant() && !row.unmet.iter().any(|unmet| unmet.need.selects());
    placement.is_short()
        || placement.demand.blocked.is_some()
        || placement.rows.iter().any(is_passed_over)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::rules::{self, testing::Fixture};

    fn text(fixture: &Fixture, job: &str) -> String {
        let tables = fixture.ask(|cluster| {
            let faults = rules::all().flat_map(|rule| rule.run(cluster)).collect_vec();
            tables(cluster, &JobKey::new("default", job), &faults).unwrap()
        });
        let lines = |table: &Table| {
            [table.title.clone()]
                .into_iter()
                .chain(table.rows.iter().map(|row| row.values().join(" | ")))
                .chain(table.notes.clone())
                .join("\n")
        };
        tables.iter().map(lines).join("\n")
    }

    #[test]
    fn nodes_that_fail_alike_share_a_row_with_all_that_they_lack() {
        let hungry = Fixture::recorded("host-network-in-subfolder-1")
            .edit_group("exporter", |group| group["Tasks"][0]["Driver"] = "docker".into());
        let text = text(&hungry, "exporter");
        assert!(text.contains("worker-1 and worker-2 | driver docker | not installed\n | host network \"private-1\" | not defined"), "{text}");
    }

    #[test]
    fn names_the_closest_node_and_the_smallest_change() {
        let text = text(&Fixture::recorded("placement-basics-7"), "report-builder");
        assert!(text.contains("placed | failed") && !text.contains("started |"), "{text}");
        assert!(text.contains("Closest: node-1") && text.contains("4096 in all"), "{text}");
    }

    #[test]
    fn stops_at_the_first_step_that_fails() {
        let text = text(&Fixture::recorded("workloads-1"), "ledger-sync");
        assert!(
            text.contains("placed | ok")
                && text.contains("started | failed")
                && !text.contains("healthy |"),
            "{text}"
        );
    }

    #[test]
    fn a_healthy_or_stopped_job_takes_one_line() {
        let odd = Fixture::recorded("healthy-but-odd-1");
        assert_eq!(
            text(&odd, "block-store"),
            "job \"block-store\" runs as written: 1 allocation of version 0"
        );
        assert_eq!(
            text(&odd, "retired"),
            "job \"retired\" is stopped, so nothing of it is meant to run"
        );
    }
}
