use std::collections::HashSet;

use itertools::Itertools;

use super::failed_checks::{show_checks, with_cause, with_definition, with_steps};
use super::{explaining_unhealthy, service_subject, undeclared_names};
use crate::facts::DeclaredService;
use crate::model::registry::{DeployedService, FailedCheck, Listing};
use crate::rules::prelude::*;
use crate::snapshot::consul::{Check, Instance};
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "service-instances-failing",
    title: "A job's instances fail their checks, but other instances hide the failure",
    fault: "The service still has instances from an older version or from another job. But a check \
        keeps the new version from becoming healthy, or fails in every instance of this job. Or \
        most instances of a Consul service are critical, even if no job registers the service.",
    not_a_fault: "One active instance with up to four standbys that fail a check. The finding is \
        a note while a deployment is within its deadline, in maintenance mode, and for checks that \
        only warn.",
    fix: "Fix the application or its health check. `nclu address JOB` shows the address of each \
        check.",
    check: |cluster| {
        Ok([for_each::service(cluster, check)?, for_each::whole_cluster(cluster, outside_nomad)?]
            .concat())
    },
};

/// Standbys often fail a check on purpose, so that only the active instance gets traffic.
const MOST_STANDBYS: usize = 4;
const STILL_UP: &str = ". Other instances keep the service up";

fn check(cluster: &Cluster, service: DeclaredService) -> Seen<Option<Fault>> {
    let Some(deployed) = DeployedService::of(cluster, service)? else { return Ok(None) };
    // Without checks of its own, an instance still fails with its node's checks.
    let fault = match service.checks.is_empty() {
        true => None,
        false => match marked_unhealthy(cluster, &deployed)? {
            None => all_failing(cluster, &deployed)?,
            marked_unhealthy => marked_unhealthy,
        },
    };
    let fault = match fault {
        None if service.is_in_consul() => most_failing(cluster, &deployed)?,
        None => most_failing_in_nomad(cluster, &deployed)?,
        fault => fault,
    };
    Ok(fault.map(|fault| explaining_unhealthy(fault, service.group)))
}

/// Leaves out maintenance mode, which is intended.
fn is_critical(instance: &Instance) -> bool {
    instance.checks.iter().any(|check| check.status == "critical")
        && !instance.checks.iter().any(Check::is_maintenance)
}

/// A service with no passing instance is down, which another rule reports.
fn is_degraded(critical: usize, passing: usize) -> bool {
    passing > 0 && critical > passing && (passing > 1 || critical > MOST_STANDBYS)
}

/// Reports a group in which most instances are critical, after they have had time to start.
fn most_failing(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let having = |test: fn(&Instance) -> bool| {
        deployed.listed().filter(move |(_, listing)| listing.instance().is_some_and(test))
    };
    let mut critical = having(is_critical)
        .filter(|(alloc, _)| !deployed.is_starting(cluster, alloc))
        .collect_vec();
    if critical.is_empty() {
        return Ok(None);
    }
    if is_deploying(cluster, deployed)? {
        critical.retain(|(alloc, _)| alloc.deployment_status.healthy.is_some());
    }
    let passing = having(Instance::is_passing).count();
    if !is_degraded(critical.len(), passing) {
        return Ok(None);
    }
    let summary = format!(
        "{} has {} of {} instances critical in service \"{}\"",
        deployed.service.group,
        critical.len(),
        deployed.listed().count(),
        deployed.name
    );
    // Dead agents are the cause only if the other critical instances would be too few.
    let (dead, alive): (Vec<_>, Vec<_>) = critical
        .into_iter()
        .partition(|(_, listing)| listing.instance().is_some_and(Instance::is_on_dead_agent));
    let (alloc, listing) = if is_degraded(alive.len(), passing) { alive[0] } else { dead[0] };
    let failed = deployed.failing_in(cluster, alloc, listing)?;
    Ok(Some(fault(cluster, deployed, summary, (alloc, listing), &failed)))
}

/// Each allocation costs a request, so a sample is read, and only if one of the first few fails.
fn most_failing_in_nomad(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    const FIRST: usize = 3;
    const SAMPLE: usize = 9;
    if deployed.service.checks.is_empty() || deployed.listed().count() <= MOST_STANDBYS {
        return Ok(None);
    }
    let is_deploying = is_deploying(cluster, deployed)?;
    let settled = deployed.listed().filter(|(alloc, _)| {
        !deployed.is_starting(cluster, alloc)
            && (!is_deploying || alloc.deployment_status.healthy.is_some())
    });
    let sample = settled.take(SAMPLE).collect_vec();
    let read = |number| {
        let first = sample.iter().take(number);
        all_seen(first.map(|&(alloc, listing)| deployed.failing_in(cluster, alloc, listing)))
    };
    if read(FIRST)?.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let results = read(SAMPLE)?;
    let failing = results.iter().positions(|failed| !failed.is_empty()).collect_vec();
    if !is_degraded(failing.len(), sample.len() - failing.len()) {
        return Ok(None);
    }
    let summary = format!(
        "{} has {} of {} examined instances failing in service \"{}\"",
        deployed.service.group,
        failing.len(),
        sample.len(),
        deployed.name
    );
    let fault = fault(cluster, deployed, summary, sample[failing[0]], &results[failing[0]]);
    Ok(Some(if sample.len() < deployed.listed().count() { fault.likely() } else { fault }))
}

fn is_deploying(cluster: &Cluster, deployed: &DeployedService) -> Seen<bool> {
    Ok(cluster.deployment_of(deployed.service.group.job)?.is_some_and(|it| it.is_active()))
}

/// Reports services that are registered outside Nomad, and whose instances are mostly critical.
fn outside_nomad(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let local_consul = cluster.consul()?;
    for_each::of(undeclared_names(cluster)?, |name| {
        let instances = local_consul.instances(name)?;
        // The entries of a machine that was removed stay in the catalog for three days.
        let critical = instances.iter().filter(|it| {
            is_critical(it)
                && !it.is_on_dead_agent()
                && (it.service.alloc_id().is_none() || cluster.is_consul_alone())
                && it.service.kind != "connect-proxy"
                && !it.service.is_nomad_agent()
        });
        let critical = critical.collect_vec();
        if !is_degraded(critical.len(), instances.iter().filter(|it| it.is_passing()).count()) {
            return Ok(None);
        }
        let failed = FailedCheck::of_instance(cluster, critical[0]);
        let summary = format!(
            "service \"{name}\" has {} of {} instances critical",
            critical.len(),
            instances.len()
        );
        let fault = Fault::warning(Subject::service(name), summary)
            .also(critical.iter().map(|it| Subject::node(&it.node.name)).unique())
            .step(show_checks(name));
        let fault = with_cause(fault, &failed, STILL_UP);
        Ok(Some(failed.iter().fold(fault, |fault, check| {
            fault.seen(&check.source, format!("on {}, {check}", critical[0].node.name))
        })))
    })
}

/// Reports an allocation that has missed its healthy deadline and still fails a check.
fn marked_unhealthy(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let marked =
        deployed.listed().filter(|(alloc, _)| alloc.deployment_status.healthy == Some(false));
    for (alloc, listing) in marked.take(DeployedService::CHECKS_SAMPLED) {
        let failed = deployed.failing_in(cluster, alloc, listing)?;
        if !failed.is_empty() {
            let group = deployed.service.group;
            let summary = format!(
                "version {} of {group} fails a check of service \"{}\"",
                group.job.version, deployed.name
            );
            let is_hidden = others(deployed).next().is_some()
                || deployed.failing_everywhere(cluster)?.is_empty();
            return Ok(
                is_hidden.then(|| fault(cluster, deployed, summary, (alloc, listing), &failed))
            );
        }
    }
    Ok(None)
}

/// Reports a version whose instances all fail while other instances keep the service up.
fn all_failing(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let is_passing =
        |(_, listing): (_, Listing)| listing.instance().is_some_and(|it| it.is_passing());
    let Some(sample) = deployed.listed().next() else { return Ok(None) };
    let is_alone = deployed.listed().count() == deployed.listings.len();
    if is_alone || deployed.listed().any(is_passing) || others(deployed).next().is_none() {
        return Ok(None);
    }
    let group = deployed.service.group;
    let awaits_health = is_deploying(cluster, deployed)?
        && deployed.listed().all(|(alloc, _)| alloc.deployment_status.healthy.is_none());
    let is_starting = deployed.listed().all(|(alloc, _)| deployed.is_starting(cluster, alloc));
    let allocs = cluster.allocs_of_job(group.job)?;
    let own: HashSet<_> = allocs.iter().map(|alloc| alloc.id.as_str()).collect();
    let job_serves = others(deployed).filter_map(Listing::alloc_id).any(|id| own.contains(id));
    // If the job has other passing instances, these are standbys, unless a deployment waits for
    // them.
    if job_serves && (is_starting || !awaits_health) {
        return Ok(None);
    }
    let failed = deployed.failing_everywhere(cluster)?;
    if failed.is_empty() {
        return Ok(None);
    }
    let version = format!("version {} of ", group.job.version);
    let summary = format!(
        "{}{group} has 0 of {} passing in service \"{}\"",
        if job_serves { &version } else { "" },
        count(deployed.listed().count(), "instance"),
        deployed.name
    );
    Ok(Some(
        fault(cluster, deployed, summary, sample, &failed).note_while(awaits_health || is_starting),
    ))
}

/// The entries that keep the service up. Nomad's own registry does not say which entries pass.
fn others<'a>(deployed: &DeployedService<'a>) -> impl Iterator<Item = Listing<'a>> {
    let own: HashSet<_> = deployed.listed().map(|(_, listing)| listing.id()).collect();
    deployed.listings.iter().copied().filter(move |listing| {
        !own.contains(listing.id()) && listing.instance().is_none_or(|it| it.is_passing())
    })
}

fn fault(
    cluster: &Cluster,
    deployed: &DeployedService,
    summary: String,
    (alloc, listing): (&Alloc, Listing),
    failed: &[FailedCheck],
) -> Fault {
    let (group, instance) = (deployed.service.group, listing.instance());
    let is_intended = instance.is_some_and(|instance| {
        let is_mild = |check: &Check| check.status != "critical";
        instance.checks.iter().any(Check::is_maintenance) || instance.checks.iter().all(is_mild)
    });
    let severity = if is_intended { Severity::Note } else { Severity::Warning };
    let rest = match instance {
        Some(_) => STILL_UP,
        None => ". Nomad's registry returns the failing instances together with the others",
    };
    let dead = instance.filter(|instance| instance.is_on_dead_agent());
    let fault = Fault::new(severity, Subject::from(group).part(&deployed.name), summary)
        .also([service_subject(deployed)])
        .also(deployed.listed().map(|(alloc, _)| Subject::node(&alloc.node_name)).unique())
        .caused_by(dead.map(|instance| State::ConsulAgentDown(instance.node.name.clone())));
    let fault = failed.iter().fold(with_cause(fault, failed, rest), |fault, check| {
        fault.seen(&check.source, format!("{} on {}: {check}", alloc.short_id(), alloc.node_name))
    });
    let look = show_checks(alloc.short_id());
    let fault = with_steps(cluster, fault, Some(deployed.service), failed, look);
    with_definition(fault, deployed.service, failed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    fn about(job: &str) -> Fixture {
        Fixture::recorded("half-up-1").about(job)
    }

    #[test]
    fn a_check_that_stops_a_rollout_is_named_though_the_old_version_passes() {
        let fault = about("shop").fires(&RULE, &["version 1", "check \"ready\"", "404"]);
        assert_eq!(fault.severity, Severity::Warning);
        assert!(fault.cause.starts_with("the application rejects the request"));
        assert_eq!(crate::rules::address::testing::edits(&fault), ["path = \"/\""]);
    }

    #[test]
    fn a_rollout_within_its_deadline_is_a_note_at_most() {
        let deploying = about("shop")
            .edit_each("nomad /v1/deployments", |it| it["Status"] = "running".into())
            .edit_each("nomad /v1/allocations?", |it| it["DeploymentStatus"] = json!({}));
        assert!(deploying.clone().later(60).fires(&RULE, &["version 1", "404"]).unsettled);
        deploying.later(-25).silent(&RULE);
    }

    #[test]
    fn another_jobs_instance_does_not_hide_that_none_of_this_one_passes() {
        assert!(about("green").fires(&RULE, &["0 of 2 instances", "front", "404"]).is_problem());
        assert!(about("green").later(-30).fires(&RULE, &[]).unsettled);
        about("blue").silent(&RULE);
    }

    #[test]
    fn a_standby_is_no_fault_in_the_same_group_or_another() {
        let front = "consul /v1/health/service/front?";
        let one_active = about("green").edit(front, |list| {
            let mut entries = list.as_array_mut().unwrap().iter_mut();
            entries.find(|it| it["Checks"] != json!([])).unwrap()["Checks"] = json!([]);
        });
        one_active.silent(&RULE);
        let one_job = about("green").edit_each("nomad /v1/allocations?", |alloc| {
            if alloc["JobID"] == "blue" {
                (alloc["JobID"], alloc["TaskGroup"]) = ("green".into(), "active".into());
            }
        });
        one_job.silent(&RULE);
    }

    #[test]
    fn a_service_that_is_down_altogether_is_not_reported_twice() {
        Fixture::recorded("address-views-2").silent(&RULE);
        Fixture::recorded("workloads-5").silent(&RULE);
    }

    /// Edited: the critical instance is repeated, and some of the copies pass.
    #[test]
    fn a_service_outside_nomad_is_degraded_if_most_instances_are_critical() {
        let with = |critical: usize, passing: usize| {
            let key = "consul /v1/health/service/legacy-db?";
            Fixture::recorded("service-failing-3").edit(key, |list| {
                let mut copies = vec![list[0].clone(); critical + passing];
                copies[critical..].iter_mut().for_each(|it| it["Checks"] = json!([]));
                *list = copies.into();
            })
        };
        assert!(with(47, 3).fires(&RULE, &["legacy-db", "47 of 50", "postgres"]).is_problem());
        for (critical, passing) in [(25, 25), (MOST_STANDBYS, 1), (50, 0)] {
            with(critical, passing).silent(&RULE);
        }
    }

    /// Edited: "green" has more allocations, and the instances of two of them pass.
    #[test]
    fn a_job_is_degraded_if_most_of_its_instances_are_critical() {
        let with_critical = |critical: usize| {
            let mut id = String::new();
            let copy = |item: &serde_json::Value, id: &str, number: usize| {
                let text = item.to_string().replace(id, &format!("{number:08}{}", &id[8..]));
                serde_json::from_str::<serde_json::Value>(&text).unwrap()
            };
            let fixture = about("green").edit("nomad /v1/allocations?namespace=*&stale", |list| {
                let green = list.as_array().unwrap().iter().find(|it| it["JobID"] == "green");
                id = green.unwrap()["ID"].as_str().unwrap().to_owned();
                *list = (0..critical + 2).map(|number| copy(green.unwrap(), &id, number)).collect();
            });
            fixture.edit("consul /v1/health/service/front?", |list| {
                let own = list.as_array().unwrap().iter().find(|it| it.to_string().contains(&id));
                *list = (0..critical + 2).map(|number| copy(own.unwrap(), &id, number)).collect();
                (list[0]["Checks"], list[1]["Checks"]) = (json!([]), json!([]));
            })
        };
        with_critical(3).fires(&RULE, &["3 of 5 instances critical", "404"]);
        with_critical(3).later(-30).silent(&RULE);
        with_critical(2).silent(&RULE);

        let on_dead_agents = with_critical(3).edit_each("consul /v1/health/service/front?", |it| {
            if it["Checks"] != json!([]) {
                it["Checks"] = json!([{"CheckID": "serfHealth", "Status": "critical"}]);
            }
        });
        let causes = on_dead_agents.fires(&RULE, &["3 of 5"]).caused_by;
        assert!(causes.iter().any(|state| matches!(state, State::ConsulAgentDown(_))));
    }

    /// Edited: the job has five allocations, and the checks of the last few pass.
    #[test]
    fn most_instances_must_pass_in_nomads_registry_too() {
        let with_failing = |failing: usize| {
            let ids = (0..5).map(|number| format!("{number:08}-0000")).collect_vec();
            let repeat = |key: &'static str| {
                let ids = ids.clone();
                move |list: &mut serde_json::Value| {
                    let copy = |id: &String| {
                        let mut item = list[0].clone();
                        item[key] = id.as_str().into();
                        item
                    };
                    *list = ids.iter().map(copy).collect();
                }
            };
            let fixture = Fixture::recorded("service-failing-1")
                .later(60)
                .edit("nomad /v1/allocations?namespace=*&stale", repeat("ID"))
                .edit("nomad /v1/service/orders-api?", repeat("AllocID"))
                .edit_each("nomad /v1/allocations?", |it| {
                    it["DeploymentStatus"]["Healthy"] = true.into()
                });
            ids.iter().enumerate().fold(fixture, |fixture, (number, id)| {
                let status = if number < failing { "failure" } else { "success" };
                let result = json!({"Check": "ready", "Service": "orders-api", "Status": status});
                fixture.answer(nomad::alloc_checks(id, "default"), json!({"1": result}))
            })
        };
        with_failing(3).fires(&RULE, &["3 of 5 examined instances failing"]);
        with_failing(2).silent(&RULE);
    }
}
