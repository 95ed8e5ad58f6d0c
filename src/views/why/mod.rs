//! The tables of `nclu why`: a job's life up to the first step that fails. If that step is
//! placement, a second table compares every node with every requirement. `node`, `member` and
//! `service` do the same for a node, for a Consul agent, and for a service that no job owns.

mod life;
mod matrix;
pub mod member;
pub mod node;
pub mod service;

use crate::facts::{Cluster, Group, JobKey, Seen};
use crate::finding::{Fault, Table};
use crate::model::placement::{Placement, Row};

pub fn tables(cluster: &Cluster, key: &JobKey, faults: &[Fault]) -> Seen<Vec<Table>> {
    let line = |text: &str| Table::new("job-life", format!("{key} {text}"), life::COLUMNS);
    let Some(stub) = cluster.job_stub(key)? else { return Ok(vec![line("does not exist")]) };
    let mut tables = match cluster.job(key)? {
        None => vec![line("does not exist")],
        Some(_) if stub.stop => vec![line("is stopped, so no allocations should run")],
        Some(job) => {
            let life = life::table(cluster, job, faults)?;
            [life].into_iter().chain(matrices(cluster, key)).collect()
        }
    };
    cluster.same_name_note(key).into_iter().for_each(|note| tables[0].note(note));
    Ok(tables)
}

fn matrices(cluster: &Cluster, job: &JobKey) -> Vec<Table> {
    let mut tables = Vec::new();
    // The runs of a periodic job fail in the same way, so show only the first run.
    let groups = cluster.jobs().into_iter().filter(|run| {
        run.namespace == job.namespace && [&run.id, &run.parent_id].contains(&&job.id)
    });
    let mut shown = std::collections::HashSet::new();
    for group in groups.flat_map(Group::all_of) {
        let placement = Placement::of(cluster, group).ok().flatten();
        if let Some(placement) = placement
            .filter(|placement| is_worth_showing(placement))
            .filter(|_| shown.insert(&group.spec.name))
        {
            tables.push(matrix::table(group, &placement));
        }
    }
    tables
}

/// A system job that skips a node because of a missing driver or volume has no fault. The table
/// is still shown, because the operator may not expect the skip.
fn is_worth_showing(placement: &Placement) -> bool {
    let is_skipped =
        |row: &Row| !row.is_targeted() && !row.unmet.iter().any(|unmet| unmet.need.selects());
    placement.lacks_room()
        || placement.demand.blocked.is_some()
        || placement.rows.iter().any(is_skipped)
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
    fn nodes_with_the_same_unmet_needs_share_a_row() {
        let needs_docker = Fixture::recorded("host-network-in-subfolder-1")
            .edit_group("exporter", |group| group["Tasks"][0]["Driver"] = "docker".into());
        let text = text(&needs_docker, "exporter");
        let expected = "worker-1 and worker-2 | driver docker | not installed\n | host network \
                        \"private-1\" | not defined";
        assert!(text.contains(expected), "{text}");
    }

    #[test]
    fn names_the_closest_node_and_the_smallest_change() {
        let text = text(&Fixture::recorded("placement-basics-7"), "report-builder");
        assert!(text.contains("placed | failed") && !text.contains("started |"), "{text}");
        assert!(text.contains("Closest: node-1") && text.contains("4096 in total"), "{text}");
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
    fn a_job_that_reads_as_running_stops_at_its_check_or_its_prestart_task() {
        let steps = [("shop", "healthy"), ("green", "healthy"), ("ledger", "started")];
        for (job, step) in steps {
            let text = text(&Fixture::recorded("half-up-1"), job);
            assert!(text.contains(&format!("{step} | failed")), "{text}");
        }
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
            "job \"retired\" is stopped, so no allocations should run"
        );
    }

    #[test]
    fn a_dead_batch_job_has_failed_or_completed() {
        for job in ["etl", "backup"] {
            let text = text(&Fixture::recorded("failed-runs-1").about(job), job);
            assert!(text.contains("started | failed"), "{text}");
        }
        assert_eq!(
            text(&Fixture::recorded("failed-runs-4").about("etl"), "etl"),
            "job \"etl\" has ended. Its allocations: 1 complete and 1 failed"
        );
    }

    #[test]
    fn says_that_other_namespaces_have_a_job_of_that_name() {
        let mut same_name = Fixture::recorded("workloads-1").edit("nomad /v1/jobs", |jobs| {
            let mut copy = jobs[0].clone();
            copy["Namespace"] = "shop".into();
            jobs.as_array_mut().unwrap().push(copy);
        });
        assert!(text(&same_name, "ledger-sync").contains("A job with the same name is in shop"));
        same_name.scope.namespace = Some("default".into());
        assert!(!text(&same_name, "ledger-sync").contains("shop"));
    }

    #[test]
    fn an_unset_value_is_not_suggested_for_the_constraint() {
        let unset = Fixture::recorded("placement-basics-5").edit_group("search-index", |group| {
            group["Constraints"][0]["LTarget"] = "${meta.rack}".into()
        });
        let text = text(&unset, "search-index");
        assert!(text.contains("set meta.rack on the node, or remove the constraint"), "{text}");
    }
}
