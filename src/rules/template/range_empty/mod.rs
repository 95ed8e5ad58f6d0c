mod reasons;

use reasons::explain;

use super::pointing::{at_call, each_task};
use crate::model::query::{Call, Contradiction, Entry, QueryTrace, Step};
use crate::parse::template::Function;
use crate::rules::prelude::*;
use crate::text::secret::may_hold;

pub const RULE: Rule = Rule {
    id: "template-range-empty",
    title: "A template's service query finds no instance",
    fault: "`service`, `connect` or `nomadService` returns nothing. That is no error to Nomad: the \
        template renders an empty list, the task starts, and no event is written. The instances are \
        dropped at one of these steps: registered under this name, with this provider, in this \
        datacenter or namespace; in the mesh; with this tag; passing; visible to the template's token.",
    not_a_fault: "A query with an `else` branch or a guard, one for failing instances or for canaries, \
        and one of several for the same service of which another finds it, as with blue and green tags, \
        unless its tag is a slip away from a real one. \
        A query that may never be made, or whose service has only just started, is a note.",
    fix: "Correct the name, tag or function, mend the check, or let the template's token read both \
        services and nodes. `nclu template JOB` shows each step.",
    check: |cluster| {
        each_task(cluster, |renderer| {
            let calls = renderer.calls(Function::finds_instances);
            for_each::of(&calls, |call| check(call, &calls))
        })
    },
};

fn check(call: &Call, siblings: &[Call]) -> Seen<Option<Fault>> {
    if call.query.optional || !call.target.accepts("passing") || call.is_plainly_answered()? {
        return Ok(None);
    }
    let Some(trace) = call.trace()? else { return Ok(None) };
    let Some((step, dropped)) = trace.emptied_by() else {
        return call.contradiction(&trace)?.map(|file| hidden(call, &trace, file)).transpose();
    };
    if is_deliberate(call, step, dropped, siblings)? {
        return Ok(None);
    }
    let fault = empty(call).seen(&trace.source, &trace);
    Ok(Some(explain(fault, call, step, dropped)))
}

fn empty(call: &Call) -> Fault {
    let renderer = call.renderer();
    let stall = renderer.stalls().into_iter().find(|stall| stall.indexed_nothing());
    let severity = match () {
        _ if stall.is_some() => Severity::Error,
        _ if call.query.conditional => Severity::Note,
        _ if renderer.has_rendered() || renderer.is_standalone() => Severity::Error,
        _ => Severity::Warning,
    };
    let query = &call.query;
    let call = Call { stall, ..call.clone() };
    at_call(severity, &call, format!("{query} finds nothing in {renderer}"))
}

fn is_deliberate(call: &Call, step: &Step, dropped: &[Entry], siblings: &[Call]) -> Seen<bool> {
    let tags = dropped.iter().flat_map(|entry| entry.tags).map(String::as_str);
    let is_slip = matches!(step, Step::Tagged(tag) if misspelt(tag, tags).is_some());
    let same_service = siblings.iter().filter(|other| other.target.name == call.target.name);
    let variants = same_service.filter(|other| {
        other.query.argument != call.query.argument || other.query.function != call.query.function
    });
    let traces =
        all_seen(variants.filter(|other| other.target.accepts("passing")).map(Call::trace))?;
    if !is_slip
        && !matches!(step, Step::Health(_) | Step::InMesh)
        && traces.iter().flatten().any(|trace| !trace.result().is_empty())
    {
        return Ok(true);
    }
    let tag = call.target.tag.as_ref();
    Ok(call.producers().iter().any(|service| {
        let is_canary_tag =
            tag.is_some_and(|tag| service.canary_tags.contains(tag) && !service.tags.contains(tag));
        // Jobs that are linted together count as deployed together.
        let is_coming = service.group.job.proposed
            && tag.is_none_or(|tag| {
                may_hold(&service.tags, tag) || service.tags.iter().any(|t| t.contains("${"))
            })
            && (call.query.function != Function::Connect || service.connect.is_some());
        is_coming || (is_canary_tag && matches!(step, Step::Tagged(_)))
    }))
}

fn hidden(call: &Call, trace: &QueryTrace, file: Contradiction) -> Seen<Fault> {
    let (renderer, alloc, name) = (call.renderer(), file.alloc, &call.target.name);
    let token = renderer.token_source(Some(alloc))?.describe();
    let read = nomad::rendered_file(&alloc.id, &file.path, &alloc.namespace);
    Ok(empty(call)
        .likely()
        .note_while(call.is_settling())
        .also([Subject::node(&alloc.node_name)])
        .cause(format!(
            "the template uses {token}, which lacks node:read or service:read: Consul then answers \
             with an empty list and no error"
        ))
        .seen(&trace.source, format!("your own token sees {trace}"))
        .seen(read, format!("{} lacks {}", file.path, list(trace.result())))
        .seen(consul::agent(), "ACLs deny by default")
        .fix(
            Risk::RestartsTasks,
            format!(
                "give that token node_prefix \"\" {{ policy = \"read\" }} and service \"{name}\" \
                 {{ policy = \"read\" }}, then replace the allocations: a new policy does not wake the query"
            ),
        )
        .command(renderer.group.job_key().command(&["alloc", "stop"], &[alloc.short_id()]))
        .caused_by([State::TasksCannotRun(renderer.group.into())]))
}

#[cfg(test)]
mod tests;
