//! The tables of `nclu template`: for each template, what each of its queries returns.

use itertools::Itertools;

use crate::facts::{Cluster, Seen, Unknown};
use crate::finding::{Table, View};
use crate::model::query::{Call, QueryTrace, Renderer, Stall, Step, TaskTemplate};
use crate::parse::template::{Argument, Backend, Function, Query, ScanError};
use crate::text::prose::{count, list};

const COLUMNS: &[&str] = &["line", "query", "result", "detail"];
const OWN_TOKEN: &str = "as seen with your own token";

struct Outcome {
    result: String,
    details: Vec<String>,
    note: Option<String>,
}

fn outcome(result: &str, details: impl IntoIterator<Item = impl ToString>) -> Outcome {
    let details = details.into_iter().map(|detail| detail.to_string()).collect();
    Outcome { result: result.to_owned(), details, note: None }
}

pub fn view(cluster: &Cluster) -> View {
    if cluster.scope.jobs.is_empty() && cluster.proposed_jobs().is_empty() {
        cluster.sees_namespace(cluster.scope.namespace.as_deref()).ok();
    }
    let mut tables = Vec::new();
    for renderer in Renderer::all(cluster) {
        let calls = renderer.calls(|_| true);
        tables.extend(renderer.sites().filter_map(|site| table(site, &calls)));
    }
    if tables.is_empty() {
        tables.push(Table::new(
            "template",
            "No template that nclu can see makes a query.",
            COLUMNS,
        ));
    }
    tables.into()
}

fn table(site: TaskTemplate, calls: &[Call]) -> Option<Table> {
    let title = match site.standalone {
        true => site.renderer.to_string(),
        false => format!("{}, template {}", site.renderer, site.dest_path),
    };
    let mut table = Table::new("template", title, COLUMNS);
    let calls = calls.iter().filter(|call| call.site.path() == site.path()).collect_vec();
    let known = calls.iter().map(|call| {
        let unseen = |gap: Unknown| outcome("not seen", [&gap.failure().reason]);
        (&call.query, of_call(call).unwrap_or_else(unseen))
    });
    let others = site.scan.queries.iter().filter_map(|query| Some((query, of_unsendable(query)?)));
    for (query, outcome) in known.chain(others).sorted_by_key(|(query, _)| query.line) {
        table.row([query.line.to_string(), query.to_string(), outcome.result, String::new()]);
        outcome.details.iter().for_each(|detail| table.line("detail", detail));
        outcome.note.into_iter().for_each(|note| table.note(note));
    }
    match &site.scan.error {
        Some(ScanError::Syntax { line, message }) => table.note(format!("Line {line}: {message}.")),
        Some(ScanError::Unread { reason }) => table.note(format!("Not read: {reason}.")),
        None if site.source_path.is_empty() => {}
        None => {
            table.note(format!("The template text is in {}, not in the job.", site.source_path))
        }
    }
    table.notes = table.notes.into_iter().unique().collect();
    (!table.rows.is_empty() || !table.notes.is_empty()).then_some(table)
}

/// The outcome of a query that nclu cannot send to the cluster.
fn of_unsendable(query: &Query) -> Option<Outcome> {
    match (&query.argument, query.target()) {
        (Argument::Unresolved(on), _) => Some(outcome("not seen", [format!("depends on {on}")])),
        (_, Some(Err(_))) => Some(outcome("invalid", ["the argument is malformed"])),
        (_, None) => Some(outcome("empty", ["an empty argument makes no request"])),
        (_, Some(Ok(_))) => None,
    }
}

fn of_call(call: &Call) -> Seen<Outcome> {
    let (function, name) = (call.query.function, &call.target.name);
    let cluster = call.renderer().cluster;
    let consul = (function.backend() == Backend::Consul).then(|| call.consul()).transpose()?;
    let mut outcome = match (function, consul) {
        (_, Some(None)) => outcome("invalid", ["Consul does not know this datacenter"]),
        _ if function.finds_instances()
            && let Some(trace) = call.trace()? =>
        {
            of_trace(call, &trace)
        }
        (_, Some(Some(consul))) if function.reads_key() => of_value(call, consul.has_key(name)?),
        (Function::NomadVar | Function::NomadVarExists, _) => {
            of_value(call, cluster.has_variable(name, &call.namespace()?)?)
        }
        (Function::Services, Some(Some(consul))) => {
            of_list(consul.service_names()?.count(), "service")
        }
        (
            Function::Ls | Function::SafeLs | Function::Tree | Function::SafeTree,
            Some(Some(consul)),
        ) => {
            let prefix = format!("{}/", name.trim_end_matches('/'));
            let below = consul
                .keys()?
                .iter()
                .filter_map(|key| key.strip_prefix(prefix.trim_start_matches('/')));
            let is_deep = matches!(function, Function::Tree | Function::SafeTree);
            of_list(
                below.filter(|key| !key.is_empty() && (is_deep || !key.contains('/'))).count(),
                "key",
            )
        }
        (Function::NomadServices, _) => {
            of_list(cluster.nomad_service_names(&call.namespace()?)?.len(), "service")
        }
        (Function::NomadVarList | Function::NomadVarListSafe, _) => {
            let namespace = call.namespace()?;
            let variables = cluster.variables()?.iter().filter(|v| v.path.starts_with(name));
            of_list(
                variables.filter(|v| namespace == "*" || v.namespace == namespace).count(),
                "variable",
            )
        }
        _ if call.renderer().has_rendered() && call.is_needed() => {
            outcome("answered", ["the task has started"])
        }
        _ => outcome("not seen", ["nclu does not make this request"]),
    };
    if let Some(stall) = call.stall {
        // What nclu's own token gets says nothing about a request that blocks the task.
        if !["absent", "invalid", "not seen"].contains(&outcome.result.as_str()) {
            outcome = blocked(call, stall, &outcome.result);
        }
        let verb = if stall.is_fatal() { "killed the task in" } else { "blocks" };
        outcome.details.push(format!("{verb} allocation {}", stall.alloc.short_id()));
    }
    Ok(outcome)
}

fn blocked(call: &Call, stall: Stall, own_result: &str) -> Outcome {
    let token = (has_acls(call) && call.query.function.backend() == Backend::Consul)
        .then(|| call.renderer().token_source(Some(stall.alloc)).ok())
        .flatten();
    let own = (own_result != "answered").then(|| format!("with your own token: {own_result}"));
    let uses = token.map(|token| format!("the template uses {}", token.describe()));
    outcome("blocked", own.into_iter().chain(["the task gets no answer ←".into()]).chain(uses))
}

/// Whether the task's token may see less than nclu's own token.
fn has_acls(call: &Call) -> bool {
    let renderer = call.renderer();
    match call.query.function.backend() {
        Backend::Consul => renderer.consul().is_ok_and(|consul| consul.has_acls()),
        _ => !matches!(renderer.cluster.enforces_acls(), Ok(false)),
    }
}

fn of_value(call: &Call, exists: bool) -> Outcome {
    match () {
        _ if exists => {
            let renderer = call.renderer();
            let was_read =
                call.is_needed() && renderer.has_rendered() && renderer.stalls().is_empty();
            outcome("exists", (!was_read && has_acls(call)).then_some(OWN_TOKEN))
        }
        _ if call.query.optional => outcome("absent", ["the template handles this case"]),
        _ if !call.is_needed() => {
            outcome("absent", ["the template blocks if this branch is taken"])
        }
        _ => outcome("absent", ["the template blocks until the path exists"]),
    }
}

fn of_list(number: usize, noun: &str) -> Outcome {
    outcome(&count(number, noun), [OWN_TOKEN])
}

fn of_trace(call: &Call, trace: &QueryTrace) -> Outcome {
    let emptied_by = trace.emptied_by().map(|(step, _)| step);
    let stages = trace.stages.iter().take_while_inclusive(|(step, _)| emptied_by != Some(step));
    let stages = stages.map(|(step, left)| {
        format!("{} {step}{}", left.len(), if emptied_by == Some(step) { " ←" } else { "" })
    });
    let mut found = outcome("empty", stages);
    if emptied_by.is_some() {
        found.details.extend(call.query.optional.then(|| "the template handles this case".into()));
        found.note = (call.query.function == Function::Service && !call.query.optional)
            .then(|| dns(call, trace))
            .flatten();
        return found;
    }
    match (call.sample_alloc(trace), call.missing_from_file(trace)) {
        (_, Ok(Some(_))) => {
            found.details.push("0 visible to the template's token (likely) ←".into());
            found.note = Some("DNS may use another token, so DNS may still answer.".into());
            return found;
        }
        (Ok(Some(_)), Ok(None)) => found.details.push("visible to the template's token".into()),
        (_, Ok(None)) if call.query.function == Function::NomadService => {}
        (_, Ok(None)) => found.details.extend(has_acls(call).then(|| OWN_TOKEN.into())),
        (_, Err(_)) => found.details.push("nclu cannot tell what the template's token sees".into()),
    }
    found.details.push(format!("at {}", list(trace.result())));
    Outcome { result: count(trace.result().len(), "instance"), ..found }
}

/// A note on what DNS answers. DNS applies the same steps, except for the health filter.
fn dns(call: &Call, trace: &QueryTrace) -> Option<String> {
    let (step, dropped) = trace.emptied_by()?;
    let config = &call.renderer().consul().ok()?.agent().ok()?.debug_config;
    let answers = matches!(step, Step::Health(_))
        && dropped.iter().any(|entry| match entry.status() {
            "warning" => !config.dns_only_passing,
            status => status == "passing",
        });
    let dc = call.target.datacenter.iter().map(|dc| format!("{dc}.")).join("");
    let name =
        format!("{}.service.{dc}{}", call.full_name(), config.dns_domain.trim_end_matches('.'));
    Some(match step {
        _ if answers => format!("DNS filters health differently, and still answers for {name}."),
        Step::Registered(_) => {
            format!(
                "DNS does not resolve {name}, for the same reason. This result covers the whole \
                 catalog. /v1/agent/services lists only the services of one agent."
            )
        }
        _ => {
            format!(
                "DNS does not resolve {name}, for the same reason. The catalog still lists the \
                 service."
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn shown(fixture: &str) -> Vec<String> {
        let tables = Fixture::recorded(fixture).ask(view).tables;
        let rows = tables.iter().flat_map(|table| &table.rows).map(|row| row.values().join(" | "));
        rows.chain(tables.iter().flat_map(|table| table.notes.clone())).collect()
    }

    #[test]
    fn marks_the_step_that_drops_the_instances_and_adds_a_dns_note() {
        let lines = shown("template-empty-range-1");
        assert!(
            lines[0].ends_with("empty | 1 registered in datacenter dc1\n0 passing ←"),
            "{lines:?}"
        );
        assert!(lines[1].starts_with("DNS does not resolve orders-api.service.consul"));
        let filtered = shown("template-acl-filtered-1");
        assert!(filtered[0].ends_with("0 visible to the template's token (likely) ←"));
    }

    #[test]
    fn a_snapshot_answers_for_optional_queries_too() {
        let lines = shown("healthy-but-odd-consul-1");
        assert_eq!(lines.len(), 8, "{lines:#?}");
        assert!(lines.iter().all(|line| !line.contains("not seen")), "{lines:#?}");
    }

    #[test]
    fn a_key_that_only_the_operators_token_can_read_is_shown_as_blocked() {
        let lines = shown("template-token-missing-1");
        assert!(lines[0].contains("| blocked | with your own token: exists\n"), "{lines:?}");
        assert!(lines[0].contains("the template uses the Consul agent's default token"));
        assert!(shown("template-blocked-4").iter().all(|line| !line.contains("token")));
    }
}
