use itertools::Itertools;
use jiff::SignedDuration;

use super::pointing::{at_line, each_task, stalled, subject};
use crate::model::query::{Renderer, TaskTemplate};
use crate::parse::error::EventKind;
use crate::parse::template::Backend;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;
use crate::snapshot::nomad::TaskEvent;

pub const RULE: Rule = Rule {
    id: "template-restart-storm",
    title: "A template keeps restarting or has killed its task",
    fault: "By default, a task restarts whenever its template changes. The task restarts again and \
        again if the instances of a query flap, or if a query lists the task's own service. Also, \
        if Consul or Nomad is unavailable until a template has used all its retries, Nomad kills \
        the task.",
    not_a_fault: "One or two restarts. Restarts while a service that the template lists is \
        deployed, scaled or moved. Restarts that ended some minutes ago. A killed task that has \
        been replaced.",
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
    let mut runs = renderer.runs();
    // Nomad keeps ten events per task. If the oldest is not recent, earlier restarts are history.
    runs.retain(|(alloc, task)| {
        let is_recent = |event: &TaskEvent| renderer.cluster.age(event.time) < RECENT;
        alloc.is_live() && task.restarts > 2 && task.events.first().is_some_and(is_recent)
    });
    if runs.is_empty() {
        return None;
    }
    let mut calls = renderer.calls(|_| true);
    calls.retain(|call| call.site.change_mode == "restart");
    let own: Vec<_> = renderer.group.all_services().filter_map(|s| s.registered_name()).collect();
    let lists = || calls.iter().filter(|call| call.query.function.finds_instances());
    let circular = lists().find(|call| own.contains(&call.target.name));
    let is_unplanned = |event: &&TaskEvent| {
        event.kind() == EventKind::RestartByTemplate
            && (circular.is_some() || !lists().any(|call| call.has_planned_change_near(event.time)))
    };
    runs.retain(|(_, task)| task.events.iter().filter(is_unplanned).count() > 1);
    let (alloc, task) = runs.iter().max_by_key(|(_, task)| task.restarts)?;
    let last = task.events.iter().rfind(is_unplanned)?;

    let cause = match (circular, &calls[..]) {
        (Some(call), _) => {
            format!("{} lists the task's own service, so each restart causes the next", call.query)
        }
        (None, []) => "the rendered file keeps changing".to_owned(),
        (None, [only]) => format!("the result of {} keeps changing", only.query),
        (None, _) => format!(
            "the rendered file keeps changing. The templates read {}",
            list(calls.iter().map(|call| &call.query))
        ),
    };
    let suspects = circular.map_or(&calls[..], std::slice::from_ref);
    let sites = suspects.iter().map(|call| call.site).unique_by(|site| site.path());
    let ago = duration(renderer.cluster.age(last.time));
    let seen = format!(
        "{} has restarted {} times, last {ago} ago: {}",
        alloc.short_id(),
        task.restarts,
        last.message
    );
    let fault =
        Fault::warning(subject(renderer), format!("a template keeps restarting {renderer}"))
            .also(runs.iter().map(|(alloc, _)| Subject::node(&alloc.node_name)))
            .cause(format!("change_mode is \"restart\", and {cause}"))
            .seen(nomad::allocs(), seen)
            .with(circular.or(calls.first()), |fault, call| {
                at_line(fault, call.site, call.query.line, &call.query.to_string())
            })
            .fix(
                Risk::RestartsTasks,
                "set change_mode = \"signal\" or \"noop\", or slow the changes down with a wait \
                 block",
            )
            .explains([State::TasksCannotRun(renderer.group.into())]);
    Some(sites.fold(fault, calm))
}

/// A process cannot read its environment again, so an `env` template can only be slowed down.
fn calm(fault: Fault, site: TaskTemplate) -> Fault {
    const SIGNAL: &str = "<SIGNAL>";
    let settings = match site.is_env {
        Some(true) => json!({"wait": {"min": "5m", "max": "30m"}}),
        _ => json!({"change_mode": "signal", "change_signal": SIGNAL}),
    };
    let (job, path) = (site.renderer.group.job, site.path());
    let edit = Step::edit_job(job, path.trim_end_matches("/EmbeddedTmpl"), Edit::set(settings));
    let meaning = "the signal on which the application reads its files again, such as SIGHUP";
    fault.step_in_job(job, edit.blank_if_used(SIGNAL, meaning))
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
    let attempts = format!("client.template.{retry}.attempts");
    let node = (stall.alloc.node_id.as_str(), stall.alloc.node_name.as_str());
    let fault = Fault::error(
        subject(renderer),
        format!("a template killed {renderer} while {backend:?} was unavailable"),
    )
    .merge(backend, format!("templates killed jobs {{names}} while {backend:?} was unavailable"))
    .cause(format!(
        "requests to {backend:?} failed more often than {attempts} allows (12 by default)"
    ))
    .fix(
        Risk::Safe,
        format!(
            "restore {backend:?}. To retry without limit, set {attempts} to 0 on the clients, and \
             restart the clients"
        ),
    )
    .steps(nomad_steps::on_clients(renderer.cluster, [node], |it| vec![it.set(&attempts, 0)]))
    .steps(nomad_steps::retry(renderer.cluster, renderer.group))
    .caused_by([State::ConsulUnusable(stall.alloc.node_id.clone())]);
    let fault = stalled(renderer)(fault, stall);
    Some(in_nomad_file(fault, renderer.cluster, &stall.alloc.node_id, &attempts))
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

    /// Edited: the template lists the service of another job, which was submitted at this time.
    #[test]
    fn restarts_while_a_listed_service_is_scaled_are_no_storm() {
        let backend_submitted = |time: &str| {
            let group = serde_json::json!({"Name": "api", "Services": [{"Name": "api"}]});
            let job = serde_json::json!({
                "ID": "api", "Namespace": "default", "SubmitTime": time, "TaskGroups": [group],
            });
            restart_loop()
                .with_template("app", r#"{{ service "api" }}"#)
                .edit("nomad /v1/jobs?", |jobs| jobs.as_array_mut().unwrap().push(job.clone()))
                .answer(nomad::job("api", "default"), job)
        };
        let now = restart_loop().snapshot().taken.0;
        backend_submitted(&(now - SignedDuration::from_secs(20)).to_string()).silent(&RULE);
        backend_submitted(&(now - SignedDuration::from_hours(1)).to_string())
            .fires(&RULE, &["service \"api\" keeps changing"]);
    }

    /// Edited: the restart before the last two was long ago.
    #[test]
    fn old_restarts_do_not_add_up_to_a_storm() {
        restart_loop()
            .edit_task("app", |task| task["Events"][0]["Time"] = "2020-01-01T00:00:00Z".into())
            .silent(&RULE);
    }
}
