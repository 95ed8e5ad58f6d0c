//! Helpers that give a fault its template as the subject, and its query as the location.

use crate::model::query::{Call, Renderer, Stall, TaskTemplate};
use crate::parse::template::Query;
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;
use crate::text::location::Location;
use crate::text::secret::is_masked;

/// Runs a check on each task in scope that has templates.
pub fn each_task<F: for_each::Faults>(
    cluster: &Cluster,
    check: fn(Renderer) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    for_each::of(Renderer::all(cluster), |renderer| {
        Ok(check(renderer)?.into_iter().map(move |mut fault| {
            if renderer.is_standalone() {
                fault.fix.risk = fault.fix.steps.iter().map(|it| it.risk).max().unwrap_or_default();
            }
            fault
        }))
    })
}

pub fn subject(renderer: Renderer) -> Subject {
    match renderer.is_standalone() {
        true => Subject::new(Kind::File, &renderer.group.job.id),
        false => Subject::from(renderer.group).part(&renderer.task.name),
    }
}

/// Points the fault at a line of a template. Line 0 stands for the template's `source` file.
pub fn at_line(fault: Fault, site: TaskTemplate, line: usize, shown: &str) -> Fault {
    let job = site.renderer.group.job;
    if site.standalone {
        let (file, width) = (job.id.clone(), shown.chars().count());
        return fault.at(
            &Location { file, line, column: 1, width, text: shown.to_owned(), skipped: 0 },
            "",
        );
    }
    let place = if line == 0 { site.source_path.clone() } else { format!("line {line}") };
    let source = match job.proposed {
        true => "the job".to_owned(),
        false => nomad::job(&job.id, &job.namespace).to_string(),
    };
    let text = format!("template {}, {place}: {shown}", site.dest_path);
    fault.seen(source, text).in_job_file(job, format!("{}/{line}", site.path()))
}

pub fn at_query(severity: Severity, site: TaskTemplate, query: &Query, summary: String) -> Fault {
    let fault = Fault::new(severity, subject(site.renderer).part(query), summary);
    let literal = query.written.split('"').nth(1).unwrap_or(query.function.name());
    at_line(fault, site, query.line, &query.to_string()).underlining(literal, None)
}

pub fn at_call(severity: Severity, call: &Call, summary: String) -> Fault {
    at_query(severity, call.site, &call.query, summary).with(call.stall, stalled(call.renderer()))
}

/// Replaces `wrong` by `right` in the query, if `wrong` is in a string literal.
pub fn correcting(fault: Fault, call: &Call, wrong: &str, right: &str) -> Fault {
    let Some((literal, corrected)) = corrected(&call.query, wrong, right) else { return fault };
    match call.site.standalone {
        true => fault.corrected(format!("{} {corrected:?}", call.query.function)),
        false => {
            let step = edit_query(call.site, &call.query, Edit::replace(literal, &corrected));
            editing(fault.underlining(literal, Some(&corrected)), call.site, step)
        }
    }
}

/// The same, where only the operator knows what is right.
pub fn correcting_to_blank(
    fault: Fault,
    call: &Call,
    wrong: &str,
    (blank, meaning): (&'static str, &str),
) -> Fault {
    let step = corrected(&call.query, wrong, blank)
        .and_then(|(old, new)| edit_query(call.site, &call.query, Edit::replace(old, new)));
    editing(fault, call.site, step.map(|step| step.blank(blank, meaning)))
}

/// The query's string literal, as it is and with the replacement.
pub fn corrected<'a>(query: &'a Query, wrong: &str, right: &str) -> Option<(&'a str, String)> {
    let literal =
        query.written.split('"').nth(1).filter(|it| it.contains(wrong) && !is_masked(it))?;
    Some((literal, literal.replacen(wrong, right, 1)))
}

/// `None` for a query that only an event shows.
pub fn edit_query(site: TaskTemplate, query: &Query, edit: Edit) -> Option<Step> {
    let mut written = site.scan.queries.iter().map(|it| (it.line, &it.written));
    edit_line(site, query.line, edit)
        .filter(|_| written.any(|it| it == (query.line, &query.written)))
}

/// `None` for a template whose text is not in a job.
pub fn edit_line(site: TaskTemplate, line: usize, edit: Edit) -> Option<Step> {
    let (job, path) = (site.renderer.group.job, format!("{}/{line}", site.path()));
    (!site.standalone && line > 0).then(|| Step::edit_job(job, &path, edit))
}

pub fn editing(fault: Fault, site: TaskTemplate, step: Option<Step>) -> Fault {
    fault.with(step, |fault, step| fault.step_in_job(site.renderer.group.job, step))
}

/// The fix for a change to a template that nclu can only describe.
pub fn rewriting(fault: Fault, renderer: Renderer, text: &str) -> Fault {
    match renderer.is_standalone() {
        true => fault.fix(Risk::Safe, text),
        false => nomad_steps::rewrite(fault, renderer.group.job, text),
    }
}

/// A template that waits keeps trying by itself. One that has killed its task does not.
pub fn retry(call: &Call) -> Vec<Step> {
    let Renderer { cluster, group, .. } = call.renderer();
    let has_failed = call.stall.is_some_and(Stall::is_fatal);
    if has_failed { nomad_steps::retry(cluster, group) } else { Vec::new() }
}

/// Adds the event as evidence, and marks the fault as the reason why the task does not run.
pub fn stalled<'a>(renderer: Renderer<'a>) -> impl Fn(Fault, Stall) -> Fault {
    move |fault, stall| {
        let alloc = stall.alloc;
        let message = alloc.quote(&stall.event.message, "status");
        let text = format!("{} on {}: {message}", alloc.short_id(), alloc.node_name);
        fault
            .also([Subject::node(&alloc.node_name)])
            .seen(nomad::allocs(), text)
            .explains([State::TasksCannotRun(renderer.group.into())])
            .explains([State::TemplateBlocked(renderer.group.into())])
    }
}

/// The severity and summary for missing data that a template blocks on. A running task keeps its
/// rendered copy until it restarts.
pub fn blocking(call: &Call, what: &str) -> (Severity, String) {
    let renderer = call.renderer();
    match call.stall {
        Some(_) => (Severity::Error, format!("{renderer} waits for {what}")),
        None if renderer.has_rendered() => {
            (Severity::Warning, format!("{renderer} cannot start again without {what}"))
        }
        None => (Severity::Warning, format!("{renderer} would wait for {what}")),
    }
}
