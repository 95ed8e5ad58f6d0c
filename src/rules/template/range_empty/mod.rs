mod reasons;

use itertools::Itertools;
use reasons::explain;

use super::pointing::{at_call, each_task};
use crate::model::login::Permission;
use crate::model::query::{Call, Entry, MissingFromFile, QueryTrace, Step};
use crate::parse::template::Function;
use crate::rules::identity::{consul_steps, nomad_steps};
use crate::rules::prelude::*;
use crate::text::secret::may_hold;

pub const RULE: Rule = Rule {
    id: "template-range-empty",
    title: "A template's service query returns no instances",
    fault: "`service`, `connect` or `nomadService` returns nothing. Nomad does not treat this as \
        an error: the template renders an empty list, the task starts, and there is no task event. \
        To be returned, an instance must pass each of these steps: registered under this name, \
        with this provider, in this datacenter or namespace; in the mesh; with this tag; passing; \
        visible to the template's token.",
    not_a_fault: "A query with an `else` branch or a guard. A query for failing instances or for \
        canaries. An empty query when another query finds the same service, as with blue and green \
        tags, unless the tag looks like a misspelling of a real tag. The finding is a note if the \
        query may never run, or if the service has only just started.",
    fix: "Correct the name, tag or function, fix the health check, or let the template's token \
        read both services and nodes. `nclu template JOB` shows each step.",
    check: |cluster| {
        each_task(cluster, |renderer| {
            let calls = renderer.calls(Function::finds_instances);
            for_each::of(&calls, |call| check(call, &calls))
        })
    },
};

fn check(call: &Call, siblings: &[Call]) -> Seen<Option<Fault>> {
    if call.query.optional
        || !call.target.accepts("passing")
        || call.is_known_to_have_instances()?
    {
        return Ok(None);
    }
    let Some(trace) = call.trace()? else { return Ok(None) };
    let Some((step, dropped)) = trace.emptied_by() else {
        return call
            .missing_from_file(&trace)?
            .map(|file| hidden_by_acls(call, &trace, file))
            .transpose();
    };
    if is_deliberate(call, step, dropped, siblings)? {
        return Ok(None);
    }
    let fault = empty(call).seen(&trace.source, &trace);
    let (fault, group) = (explain(fault, call, step, dropped), call.renderer().group);
    // A group that looks for its own instances finds none because it fails, not the other way.
    let is_own = call.producers().iter().any(|it| it.group.job_key() == group.job_key());
    // Only the runs of a periodic or parameterized job render its templates.
    let has_rendered = if group.job.is_parent() { Severity::Warning } else { Severity::Error };
    let is_failing = fault.severity >= has_rendered && !is_own;
    Ok(Some(fault.explains(is_failing.then(|| State::used_service_fails(group)))))
}

fn empty(call: &Call) -> Fault {
    let renderer = call.renderer();
    let stall = renderer.stalls().into_iter().find(|stall| stall.is_index_out_of_range());
    let severity = match () {
        _ if stall.is_some() => Severity::Error,
        _ if call.query.conditional => Severity::Note,
        _ if renderer.has_rendered() || renderer.is_standalone() => Severity::Error,
        _ => Severity::Warning,
    };
    let query = &call.query;
    let call = Call { stall, ..call.clone() };
    let preposition = if query.function == Function::Service { "of" } else { "from" };
    let summary = format!("the template in {renderer} gets no instances {preposition} {query}");
    at_call(severity, &call, summary)
}

fn is_deliberate(call: &Call, step: &Step, dropped: &[Entry], siblings: &[Call]) -> Seen<bool> {
    let tags = dropped.iter().flat_map(|entry| entry.tags).map(String::as_str);
    let is_misspelled = matches!(step, Step::Tagged(tag) if misspelled(tag, tags).is_some());
    let same_service = siblings.iter().filter(|other| other.target.name == call.target.name);
    let variants = same_service.filter(|other| {
        other.query.argument != call.query.argument || other.query.function != call.query.function
    });
    let traces =
        all_seen(variants.filter(|other| other.target.accepts("passing")).map(Call::trace))?;
    if !is_misspelled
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
        let will_be_registered = service.group.job.proposed
            && tag.is_none_or(|tag| {
                may_hold(&service.tags, tag) || service.tags.iter().any(|t| t.contains("${"))
            })
            && (call.query.function != Function::Connect || service.connect.is_some());
        will_be_registered || (is_canary_tag && matches!(step, Step::Tagged(_)))
    }))
}

fn hidden_by_acls(call: &Call, trace: &QueryTrace, file: MissingFromFile) -> Seen<Fault> {
    let (renderer, alloc) = (call.renderer(), file.alloc);
    let token = renderer.token_source(Some(alloc))?.describe();
    let read = nomad::rendered_file(&alloc.id, &file.path, &alloc.namespace);
    let rules = Permission::for_query(call).into_iter().map(Permission::widened).collect_vec();
    Ok(empty(call)
        .likely()
        .note_while(call.is_settling())
        .also([Subject::node(&alloc.node_name)])
        .cause(format!(
            "the template uses {token}. That token may not read the service's instances, which \
             needs both node:read and service:read. Consul then returns an empty list and no error"
        ))
        .seen(&trace.source, format!("your own token sees {trace}"))
        .seen(read, format!("{} does not contain {}", file.path, list(trace.result())))
        .seen(consul::agent(), "ACLs deny by default")
        .fix(
            Risk::Safe,
            "give the token read access with node_prefix and service_prefix rules. Then replace \
             the allocations, because a policy change does not refresh the query",
        )
        .steps(consul_steps::add_to_policy_of(token, &consul_steps::rules(&rules)))
        .steps(nomad_steps::replace_all(renderer.cluster, renderer.group))
        .caused_by([State::TasksCannotRun(renderer.group.into())]))
}

#[cfg(test)]
mod tests;
