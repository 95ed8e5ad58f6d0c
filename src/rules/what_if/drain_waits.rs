use jiff::SignedDuration;

use super::{Case, cannot_start, for_each_displaced};
use crate::model::placement::{Fit, Replacement, migrated_at_once};
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Alloc, Migrate};

pub const RULE: Rule = Rule {
    id: "what-if-drain-waits",
    title: "A drain would have to wait",
    fault: "A drain lets batch jobs run until its deadline, and then kills them. It moves a \
            service only while the group keeps count - max_parallel allocations whose health is \
            decided. So it waits for a group that is below its count, and for each replacement \
            that is blocked or unhealthy. At the deadline, one hour by default, it stops all that \
            are left.",
    not_a_fault: "A healthy group that moves well within the deadline. The finding is a note if \
                  the group moves in several rounds.",
    fix: "First let the batch jobs finish, and fix the unhealthy allocations. Or give the drain a \
          -deadline that is long enough.",
    check: |cluster| for_each_displaced(cluster, check),
};

/// The deadline of `nomad node drain` without `-deadline`.
const DEADLINE: SignedDuration = SignedDuration::from_hours(1);

fn check(case: &Case) -> Seen<Option<Fault>> {
    let Case { outage, group, .. } = *case;
    let is_plugin = |group: Group| group.tasks.iter().any(|task| task.csi_plugin.is_some());
    // System jobs and CSI plugins are stopped last, and the drain does not wait for them.
    if !outage.is_drain || group.job.r#type == "system" || Group::all_of(group.job).any(is_plugin) {
        return Ok(None);
    }
    if group.job.is_batch() {
        return Ok(Some(batch(case)));
    }
    let fault = group.migrate.as_ref().map_or(Ok(None), |migrate| service(case, migrate))?;
    Ok(fault.map(|fault| fault.caused_by([State::cannot_start(group)])))
}

fn waits(case: &Case, severity: Severity, how_long: &str) -> Fault {
    let Case { outage, group, .. } = *case;
    case.fault(severity, format!("{outage} would wait {how_long} for {group}"))
        .merge(how_long, format!("{outage} would wait {how_long} for jobs {{names}}"))
}

fn batch(case: &Case) -> Fault {
    let then = match case.displaced.replacement {
        Replacement::OnAnotherNode => "and start over on another node",
        _ => "and do not run again",
    };
    waits(case, Severity::Warning, "up to its deadline")
        .cause(format!(
            "a drain does not move a batch job. Allocations that still run at the deadline are \
             killed, {then}"
        ))
        .fix(
            Risk::Safe,
            "make the node ineligible and let the batch jobs finish first, or give the drain a \
             -deadline that is long enough",
        )
}

fn service(case: &Case, migrate: &Migrate) -> Seen<Option<Fault>> {
    let Case { cluster, group, displaced, .. } = *case;
    let (live, at_once) = (displaced.live_allocs(cluster)?, migrated_at_once(cluster, group)?);
    let (moving, max_parallel) = (displaced.allocs.len(), migrate.max_parallel);
    let until_deadline = |cause: String| {
        let settings =
            format!("count = {}, and migrate has max_parallel = {max_parallel}", group.count);
        waits(case, Severity::Warning, "until its deadline")
            .cause(cause)
            .seen(case.job_source(), settings)
            .explains([State::NotRunning(group.into())])
    };
    let namespace = group.job_key().namespace;
    let ask_why = |fault: Fault| {
        fault.nclu_command("why", &[("--namespace", &namespace)], Some(&group.job.id))
    };
    let set_max_parallel = |fault: Fault, value: usize| {
        fault
            .fix(Risk::Safe, format!("first set max_parallel = {value} in the migrate block"))
            .edit_job(
                group.job,
                &format!("{}/Migrate", group.path()),
                Edit::set(json!({"max_parallel": value})),
            )
    };
    if max_parallel == 0 {
        let cause = "the migrate block has max_parallel = 0, so no allocation may move";
        return Ok(Some(set_max_parallel(until_deadline(cause.into()), 1)));
    }
    if at_once == 0 {
        let cause = format!(
            "only {} of {} allocations are placed, and the migrate block lets no more of them stop",
            live.len(),
            group.count
        );
        let fault =
            until_deadline(cause).fix(Risk::Safe, "first bring the group back to its count");
        return Ok(Some(ask_why(fault).caused_by([State::Unplaced(group.into())])));
    }
    let is_behind_canary = displaced.replacement == Replacement::BehindBlockedCanary;
    if matches!(case.fit(), Some(&Fit::No { missing, .. }) if missing > at_once)
        || (is_behind_canary && moving > at_once)
    {
        let fault = until_deadline(
            "the next allocation may stop only after the blocked replacement runs".into(),
        );
        let fault = fault.fix(Risk::Safe, "first make room for the replacements");
        return Ok(Some(fault.caused_by([State::Unplaced(group.into())])));
    }
    let is_undecided =
        |it: &&&Alloc| it.deployment_status.healthy.is_none() && !cluster.is_fresh(it.create_time);
    let undecided = live.iter().filter(is_undecided).count();
    if undecided >= at_once {
        let fault = waits(case, Severity::Warning, "at its start")
            .cause(
                "no allocation may stop before the others are healthy, or have reached their \
                 healthy_deadline",
            )
            .seen(
                nomad::allocs(),
                format!("not healthy yet: {undecided} of {}", count(live.len(), "allocation")),
            )
            .fix(Risk::Safe, "first wait until the group is healthy");
        return Ok(Some(ask_why(fault)));
    }
    // The drain does not wait for the health of the last round.
    let pauses = (moving.div_ceil(at_once) - 1) as i32;
    let times = |nanos| SignedDuration::from_nanos(nanos).saturating_mul(pauses);
    let rounds = format!("the migrate block moves {} at a time", count(at_once, "allocation"));
    if pauses == 0 {
        return Ok(None);
    }
    let failing = with_failing_checks(cluster, group);
    let unhealthy = live.iter().filter(|it| is_unhealthy(it) || failing.contains(&it.id)).count();
    if unhealthy > 0 || cannot_start::is_certain(cluster, group) {
        let how_long = format!("up to {}", duration(times(migrate.healthy_deadline).min(DEADLINE)));
        let fault = waits(case, Severity::Warning, &how_long)
            .likely()
            .cause(format!(
                "{rounds}, and waits for each unhealthy replacement until its healthy_deadline"
            ))
            .seen(
                nomad::allocs(),
                format!("{unhealthy} of {} are unhealthy now", count(live.len(), "allocation")),
            )
            .fix(Risk::Safe, "first fix the unhealthy allocations");
        return Ok(Some(ask_why(fault)));
    }
    let Some(least) = migrate.min_healthy_time.map(times) else { return Ok(None) };
    let severity = if least >= DEADLINE { Severity::Warning } else { Severity::Note };
    let fault = waits(case, severity, &format!("at least {}", duration(least)))
        .cause(format!("{rounds}, and each replacement must be healthy for its min_healthy_time"));
    Ok(Some(fault.fix(
        Risk::Safe,
        "give the drain a -deadline that is long enough, or raise max_parallel in the migrate \
         block",
    )))
}

/// The IDs of the allocations whose checks in Consul do not pass.
fn with_failing_checks(cluster: &Cluster, group: Group) -> Vec<String> {
    let checked = group.all_services().filter(|it| it.is_in_consul() && !it.checks.is_empty());
    let deployed = Vec::from_iter(checked.filter_map(|it| DeployedService::of(cluster, it).ok()?));
    let failing = deployed.iter().flat_map(DeployedService::listed);
    let failing =
        failing.filter(|(_, listing)| listing.instance().is_some_and(|it| !it.is_passing()));
    failing.map(|(alloc, _)| alloc.id.clone()).collect()
}

/// An allocation's health is decided only once, so a task that has failed since counts too.
fn is_unhealthy(alloc: &Alloc) -> bool {
    let is_restarting =
        alloc.task_states.values().any(|it| it.state == "pending" && it.restarts > 0);
    alloc.deployment_status.healthy == Some(false) || is_restarting
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::testing::open_cluster;

    /// Edited: only the two allocations of `queue` have to move, one at a time.
    fn queue(setting: &str, value: i64) -> Fixture {
        let fixture = open_cluster().only_on_node_2(&["queue"]).draining("node-2");
        fixture.edit_group("queue", |group| {
            group["Migrate"]["MaxParallel"] = 1.into();
            group["Migrate"][setting] = value.into();
        })
    }

    fn with_health(health: Option<bool>) -> Fixture {
        queue("MaxParallel", 1).edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            alloc["DeploymentStatus"]["Healthy"] = health.into()
        })
    }

    #[test]
    fn a_drain_waits_for_a_batch_job_and_a_loss_does_not() {
        let batch = open_cluster().only_on_node_2(&["report", "exporter", "web"]);
        batch.clone().draining("node-2").fires(&RULE, &["\"report\"", "do not run again"]);
        batch.losing(&["node-2"]).silent(&RULE);
    }

    #[test]
    fn the_migrate_block_decides_how_long_a_drain_takes() {
        queue("MaxParallel", 0).fires(&RULE, &["until its deadline", "max_parallel = 0"]);
        queue("MaxParallel", 2).silent(&RULE);
        let minutes = |n: i64| queue("MinHealthyTime", n * 60_000_000_000);
        assert!(!minutes(59).fires(&RULE, &["at least 59 min"]).is_problem());
        assert!(minutes(60).fires(&RULE, &["at least 60 min"]).is_problem());
    }

    #[test]
    fn a_group_below_its_count_cannot_move() {
        let short = queue("MaxParallel", 1).edit_group("queue", |group| group["Count"] = 3.into());
        short.fires(&RULE, &["only 2 of 3"]);
    }

    #[test]
    fn a_blocked_replacement_holds_up_the_next() {
        let large = queue("MaxParallel", 1).asking("queue", "MemoryMB", 9000.into());
        large.fires(&RULE, &["blocked replacement"]);
    }

    #[test]
    fn a_drain_waits_for_health() {
        with_health(Some(false)).fires(&RULE, &["up to 5 min", "2 of 2"]);
        with_health(None).later(60).fires(&RULE, &["not healthy yet"]);
    }
}
