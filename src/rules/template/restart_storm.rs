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
    fault: "By default, a task restarts whenever its template changes. The task restarts again and \
        again if the instances of a query flap, or if a query lists the task's own service. Also, \
        if Consul or Nomad is unavailable until a template has used all its retries, Nomad kills \
        the task.",
    not_a_fault: "One or two restarts after a deployment. Restarts that ended some minutes ago. A \
        killed task that has been replaced.",
    fix: "Use `change_mode = \"signal\"`, or slow the changes down with `wait` and `splay`. To \
        survive outages, set `attempts = 0` (no limit) in the clients' `template.consul_retry` and \
        `nomad_retry`.",
    check: |cluster| {
        each_task(cluster, |renderer| {
            Ok(restarting(renderer).or_else(|| killed_by_outage(renderer)))
        })
    },
};

const RECENT: SignedDuration = SignedDuration::from_mins(5);

fn restarting(renderer: Renderer) -> Option<Fault> {
    let is_recent_restart = |event: &&TaskEvent| {
        event.kind() == EventKind::RestartByTemplate && renderer.cluster.age(event.time) < RECENT
    };
    // Nomad keeps ten events per task, so only the last two restarts are visible.
    let keeps_restarting = |task: &TaskState| {
        task.restarts > 2 && task.events.iter().filter(is_recent_restart).count() > 1
    };
    let mut runs = renderer.runs();
    runs.retain(|(alloc, task)| alloc.is_live() && keeps_restarting(task));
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
        None if calls.is_empty() => "the data that the templates read keeps changing".to_owned(),
        None => {
            format!("the result of {} keeps changing", list(calls.iter().map(|call| &call.query)))
        }
    };
    let ago = duration(renderer.cluster.age(last.time));
    let seen = format!(
        "{} has restarted {} times, last {ago} ago: {}",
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
                "set change_mode = \"signal\" or \"noop\", or slow the changes down with a wait \
                 block",
            )
            .explains([State::TasksCannotRun(renderer.group.into())]),
    )
}

/// Reports a running task that was killed because a template's request ran out of retries.
fn killed_by_outage(renderer: Renderer) -> Option<Fault> {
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
        format!("a template killed {renderer} while {backend:?} was unavailable"),
    )
    .merge(backend, format!("templates killed jobs {{names}} while {backend:?} was unavailable"))
    .cause(format!("requests to {backend:?} failed until the template ran out of retries"))
    .fix(
        Risk::Safe,
        format!(
            "restore {backend:?}. To retry without limit, set attempts = 0 in the clients' \
             template.{retry}"
        ),
    )
    .caused_by([State::ConsulUnusable(stall.alloc.node_id.clone())]);
    Some(stalled(renderer)(fault, stall))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn restart_loop() -> Fixture {
        Fixture::recorded("template-failing-5")
    }

    #[test]
    fn recent_restarts_name_the_query() {
        restart_loop().fires(&RULE, &["key \"app/colour\" keeps changing"]);
        restart_loop().later(600).silent(&RULE);
        restart_loop().edit_task("app", |task| task["Restarts"] = 2.into()).silent(&RULE);
    }

    #[test]
    fn a_task_may_restart_itself() {
        restart_loop()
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
            restart_loop().later(600).with_event("app", message).edit_task("app", earlier)
        };
        killed(outage).fires(&RULE, &["Consul was unavailable", "consul_retry"]);
        killed("Template failed: kv.block(app/colour): Unexpected response code: 403")
            .silent(&RULE);
    }
}
