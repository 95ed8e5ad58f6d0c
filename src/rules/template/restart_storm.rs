use jiff::SignedDuration;

use super::pointing::{each_task, stalled, subject};
use crate::model::query::Renderer;
use crate::parse::error::EventKind;
use crate::parse::template::Backend;
use crate::rules::prelude::*;
use crate::snapshot::nomad::{TaskEvent, TaskState};

pub const RULE: Rule = Rule {
    id: "template-restart-storm",
    title: "A template keeps restarting or has killed its task",
    fault: "By default a task restarts whenever its template changes. A query whose instances flap, \
        or that lists the task's own service, then restarts it again and again. And when Consul or \
        Nomad is away for longer than a template's retries last, every task that asks it is killed.",
    not_a_fault: "A restart or two after a deployment, restarts that ended some minutes ago, and a \
        task that has been replaced since it was killed.",
    fix: "Use `change_mode = \"signal\"`, or damp the changes with `wait` and `splay`. Against outages, \
        set `attempts = 0` (no limit) in the clients' `template.consul_retry` and `nomad_retry`.",
    check: |cluster| {
        each_task(cluster, |renderer| Ok(restarting(renderer).or_else(|| outlasted(renderer))))
    },
};

const RECENT: SignedDuration = SignedDuration::from_mins(5);

fn restarting(renderer: Renderer) -> Option<Fault> {
    let is_recent_restart = |event: &&TaskEvent| {
        event.kind() == EventKind::RestartByTemplate && renderer.cluster.age(event.time) < RECENT
    };
    // Nomad keeps ten events of a task, which hold only its last two restarts.
    let is_stormy = |task: &TaskState| {
        task.restarts > 2 && task.events.iter().filter(is_recent_restart).count() > 1
    };
    let mut runs = renderer.runs();
    runs.retain(|(alloc, task)| alloc.is_live() && is_stormy(task));
    let (alloc, task) = runs.iter().max_by_key(|(_, task)| task.restarts)?;
    let last = task.events.iter().rfind(is_recent_restart)?;

    let mut calls = renderer.calls(|_| true);
    calls.retain(|call| call.site.change_mode == "restart");
    let own: Vec<_> = renderer.group.all_services().filter_map(|s| s.registered_name()).collect();
    let circular = calls
        .iter()
        .find(|call| call.query.function.finds_instances() && own.contains(&call.target.name));
    let cause = match circular {
        Some(call) => {
            format!("{} lists the task's own service, so each restart causes the next", call.query)
        }
        None if calls.is_empty() => "what its templates read keeps changing".to_owned(),
        None => {
            format!("the result of {} keeps changing", list(calls.iter().map(|call| &call.query)))
        }
    };
    let ago = duration(renderer.cluster.age(last.time));
    let seen = format!(
        "{} has restarted {} times; {ago} ago: {}",
        alloc.short_id(),
        task.restarts,
        last.message
    );
    Some(
        Fault::warning(subject(renderer), format!("a template keeps restarting {renderer}"))
            .also(runs.iter().map(|(alloc, _)| Subject::node(&alloc.node_name)))
            .cause(format!("change_mode is \"restart\", and {cause}"))
            .seen(nomad::allocs(), seen)
            .fix(
                Risk::RestartsTasks,
                "use change_mode = \"signal\" or \"noop\", or damp the changes with a wait block",
            )
            .explains([State::TasksCannotRun(renderer.group.into())]),
    )
}

/// A task that ran, and was killed when a request had used up its retries.
fn outlasted(renderer: Renderer) -> Option<Fault> {
    let mut stalls = renderer.stalls().into_iter();
    let stall = stalls.find(|s| s.is_fatal() && !s.is_refusal() && s.state.started_at.is_set())?;
    let backend = stall.dependencies().next()?.0.backend();
    let retry = match backend {
        Backend::Consul => "consul_retry",
        Backend::Nomad => "nomad_retry",
        Backend::Vault => return None,
    };
    let fault = Fault::error(
        subject(renderer),
        format!("a template killed {renderer} while {backend:?} was away"),
    )
    .merge(backend, format!("templates killed jobs {{names}} while {backend:?} was away"))
    .cause(format!("{backend:?} failed for longer than the template's retries last"))
    .fix(
        Risk::Safe,
        format!(
            "restore {backend:?}; attempts = 0 in the clients' template.{retry} lifts the limit"
        ),
    )
    .caused_by([State::ConsulUnusable(stall.alloc.node_id.clone())]);
    Some(stalled(renderer)(fault, stall))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn stormy() -> Fixture {
        Fixture::recorded("template-failing-5")
    }

    #[test]
    fn repeated_restarts_name_the_query_until_they_are_history() {
        stormy().fires(&RULE, &["key \"app/colour\" keeps changing"]);
        stormy().later(600).silent(&RULE);
        stormy().edit_task("app", |task| task["Restarts"] = 2.into()).silent(&RULE);
    }

    #[test]
    fn a_task_may_restart_itself() {
        stormy()
            .with_template("app", r#"{{ service "peers" }}"#)
            .edit_group("app", |group| group["Services"] = serde_json::json!([{"Name": "peers"}]))
            .fires(&RULE, &["own service"]);
    }

    /// Edited, with the event's text from consul-template's source.
    #[test]
    fn an_outage_kills_a_task_that_ran() {
        let outage = "Template failed: kv.block(app/colour): connection refused";
        let killed = |message| {
            let earlier =
                |task: &mut serde_json::Value| task["StartedAt"] = "2020-01-01T00:00:00Z".into();
            stormy().later(600).with_event("app", message).edit_task("app", earlier)
        };
        killed(outage).fires(&RULE, &["Consul was away", "consul_retry"]);
        killed("Template failed: kv.block(app/colour): Unexpected response code: 403")
            .silent(&RULE);
    }
}
