use crate::facts::JobKey;
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Evaluation, Job, short_id};

pub const RULE: Rule = Rule {
    id: "evaluation-stuck",
    title: "A job was submitted, but no scheduler works on it",
    fault: "The job's newest version has no allocation, and its evaluation stays pending or is \
        gone. Nomad shows no error. A server schedules only the job types in its \
        `enabled_schedulers`, and nothing if its `num_schedulers` is 0. For a batch job with no \
        known cause, the fault is a warning, because the schedulers may only be busy.",
    not_a_fault: "An evaluation that is younger than the settle time, or that waits for a delay. \
        A blocked evaluation, which the placement rules explain.",
    fix: "Let at least one server schedule the job's type. For an evaluation that is gone, run \
        `nomad job eval`.",
    check: |cluster| for_each::job(cluster, check),
};

fn check(cluster: &Cluster, job: &Job) -> Seen<Option<Fault>> {
    if job.proposed || !job.wants_allocs() || cluster.is_fresh(job.submit_time) {
        return Ok(None);
    }
    let allocs = cluster.allocs_of_job(job)?;
    if allocs.iter().any(|alloc| alloc.job_version == job.version) {
        return Ok(None);
    }
    let key = JobKey::from(job);
    let read = || nomad::job_evaluations(&key.id, &key.namespace);
    let evaluations = cluster.get(read())?;
    let is_overdue = |evaluation: &&Evaluation| {
        evaluation.status == "pending"
            && !cluster.is_fresh(evaluation.create_time)
            && !(evaluation.wait_until.is_set() && cluster.is_fresh(evaluation.wait_until))
    };
    // A system job that matches no node is pending too, after its evaluations are collected.
    let is_forgotten = evaluations.is_empty()
        && !job.is_system()
        && cluster.job_stub(&key)?.is_some_and(|stub| stub.status == "pending");

    let fault = Fault::error(job, format!("{key} is not scheduled"));
    let fault = match evaluations.iter().find(is_overdue) {
        Some(evaluation) => {
            let (id, age) = (short_id(&evaluation.id), cluster.age(evaluation.create_time));
            let seen = format!("evaluation {id} has been pending for {}", duration(age));
            explain_pending(cluster, job, fault.seen(read(), seen))
        }
        None if is_forgotten => fault
            .cause("the job is pending, but has no evaluation that a scheduler could work on")
            .seen(read(), "there is no evaluation")
            .fix(Risk::RestartsTasks, "create a new evaluation")
            .command(key.command(&["job", "eval"], &["-detach", &key.id])),
        None => return Ok(None),
    };
    let merge_key = (is_forgotten, job.r#type.clone());
    Ok(Some(
        fault
            .merge(merge_key, "jobs {names} are not scheduled")
            .caused_by([State::SchedulingPaused(Product::Nomad), State::NoLeader(Product::Nomad)])
            .explains(Group::all_of(job).map(|group| State::NotRunning(group.into()))),
    ))
}

fn explain_pending(cluster: &Cluster, job: &Job, fault: Fault) -> Fault {
    let kind = &job.r#type;
    let server = cluster.agent().ok().filter(|agent| agent.config.server.enabled);
    let setting = |key: &str| server?.settings.as_ref()?.values.get(key);
    let types = setting("server.enabled_schedulers").and_then(|types| types.as_array());
    let types = types.into_iter().flatten().filter_map(|name| name.as_str()).collect::<Vec<_>>();
    let name = server.and_then(|agent| agent.member.name.rsplit_once('.')).map_or("", |it| it.0);
    let agent = || AgentSteps::named(cluster, Product::Nomad, name);
    let (cause, key, fix, edit) =
        if setting("server.num_schedulers").is_some_and(|count| count == 0) {
            (
                "server.num_schedulers is 0, so the server schedules nothing".to_owned(),
                "server.num_schedulers",
                "remove num_schedulers from a server's configuration".to_owned(),
                agent().remove("server.num_schedulers"),
            )
        } else if !types.is_empty() && !types.contains(&kind.as_str()) {
            (
                format!("server.enabled_schedulers leaves out the job's type, \"{kind}\""),
                "server.enabled_schedulers",
                format!("add \"{kind}\" to enabled_schedulers in a server's configuration"),
                agent().set("server.enabled_schedulers", [&types[..], &[kind.as_str()]].concat()),
            )
        } else {
            let severity = if job.is_batch() { Severity::Warning } else { Severity::Error };
            return Fault { severity, ..fault }
            .cause_not_found(
                "no scheduler has taken the evaluation",
                ["a blocked or delayed evaluation"].into_iter().chain(
                    server.map(|_| "the scheduler settings of the server that nclu talks to"),
                ),
            )
            .fix(
                Risk::Safe,
                "see whether other evaluations are waiting too, and check enabled_schedulers and \
                 num_schedulers on every server",
            )
            .look(["nomad", "eval", "list", "-status=pending", "-namespace=*"]);
        };
    let settings = AgentSettings::of_connected(cluster, Product::Nomad);
    let fault = fault
        .cause(cause)
        .with(setting(key), |fault, value| fault.seen(nomad::agent(), format!("{key} is {value}")))
        .with(settings.written(key), |fault, line| fault.set_at(line, key))
        .fix(Risk::Safe, format!("{fix}, and restart that server"))
        .steps([edit, agent().restart()]);
    // Any server could take the evaluation, and nclu has read the settings of only one.
    let is_only_server = cluster.get(nomad::peers()).is_ok_and(|peers| peers.len() == 1);
    if is_only_server { fault } else { fault.likely() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::testing::Fixture;

    const LONG_AGO: &str = "2020-01-01T00:00:00Z";

    /// Edited: the job has no allocation, and has these evaluations.
    fn waiting(evaluations: Value) -> Fixture {
        Fixture::recorded("dev-agents-1")
            .edit("nomad /v1/allocations?", |allocs| *allocs = json!([]))
            .edit_each("nomad /v1/jobs?", |job| job["Status"] = "pending".into())
            .answer(nomad::job_evaluations("shop", "default"), evaluations)
            .later(60)
    }

    fn pending() -> Fixture {
        waiting(json!([{"ID": "0a1b2c3d", "Status": "pending", "CreateTime": LONG_AGO}]))
    }

    /// Edited: the server has this setting.
    fn with_setting(key: &str, value: Value) -> Fixture {
        pending().edit("nomad /v1/agent/self", |agent| {
            agent["Settings"]["values"][format!("server.{key}")] = value.clone()
        })
    }

    #[test]
    fn a_server_setting_is_the_cause_only_if_it_excludes_the_job() {
        with_setting("enabled_schedulers", json!(["batch"])).fires(&RULE, &["add \"service\""]);
        with_setting("num_schedulers", json!(0)).fires(&RULE, &["num_schedulers is 0"]);
        let unexplained = with_setting("enabled_schedulers", json!(["service"]));
        assert!(unexplained.fires(&RULE, &["not found"]).is_problem());
    }

    #[test]
    fn a_pending_job_without_an_evaluation_needs_a_new_one() {
        waiting(json!([])).fires(&RULE, &["nomad job eval -detach shop"]);
    }

    #[test]
    fn a_delayed_or_blocked_evaluation_is_not_stuck() {
        for (key, value) in [("WaitUntil", "2100-01-01T00:00:00Z"), ("Status", "blocked")] {
            let change = |evaluation: &mut Value| evaluation[key] = value.into();
            pending().edit_each("nomad /v1/job/shop/evaluations", change).silent(&RULE);
        }
        Fixture::recorded("dev-agents-1").later(60).silent(&RULE);
    }
}
