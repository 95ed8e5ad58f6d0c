use super::pointing::{at_call, at_line, at_query, correcting, each_task, stalled, subject};
use crate::model::query::{Call, Renderer, TaskTemplate};
use crate::parse::error::ErrorKind;
use crate::parse::template::{Argument, Backend, Function, Query, ScanError};
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "template-query-invalid",
    title: "A template or one of its queries cannot work",
    fault: "A template that does not parse or cannot be executed, or an argument outside its \
        function's grammar, kills the task at once. `@DATACENTER` names a datacenter of Consul, not of \
        Nomad: with an unknown one, the task stays pending.",
    not_a_fault: "Nomad's and Consul's datacenters merely having different names. An argument that is \
        computed while rendering, and a template from a `source` file, are listed as not checked.",
    fix: "Correct the template. `nclu template --query` tries a query out.",
    check: |cluster| each_task(cluster, check),
};

fn check(renderer: Renderer) -> Seen<Vec<Fault>> {
    let mut faults = Vec::new();
    for site in renderer.sites() {
        faults.extend(unparsed(site));
        faults.extend(site.scan.queries.iter().filter_map(|query| malformed(site, query)));
    }
    if faults.is_empty() {
        faults.extend(failed(renderer));
    }
    let calls = renderer.calls(|function| function.backend() == Backend::Consul);
    let placed = calls.iter().filter(|call| call.target.datacenter.is_some());
    faults.extend(for_each::of(placed, unknown_datacenter)?);
    Ok(faults)
}

fn not_checked(site: TaskTemplate, reason: &str, remedy: &str) {
    let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
    let gap = site.renderer.cluster.cannot_judge("some templates' queries", failure);
    if site.standalone {
        site.renderer.cluster.require(&gap);
    }
}

fn unparsed(site: TaskTemplate) -> Option<Fault> {
    let renderer = site.renderer;
    if !site.source_path.is_empty() {
        not_checked(
            site,
            "their text is not in the job",
            "run `nclu template --file` on the source",
        );
    }
    // A task that has started is proof that Go accepts the text.
    let (ScanError::Syntax { line, message }, false) =
        (site.scan.error.as_ref()?, renderer.has_rendered())
    else {
        not_checked(site, "nclu cannot parse them", "`nclu template` shows which and why");
        return None;
    };
    let subject = subject(renderer);
    let subject = if site.standalone { subject } else { subject.part(&site.dest_path) };
    let fault = Fault::error(subject, format!("a template of {renderer} does not parse"))
        .cause(format!("line {line} of the template: {message}"))
        .fix(Risk::Safe, "correct it; if the braces are for another program, set left_delimiter and right_delimiter");
    Some(killing(at_line(fault, site, *line, message), renderer))
}

fn malformed(site: TaskTemplate, query: &Query) -> Option<Fault> {
    let renderer = site.renderer;
    if matches!(query.argument, Argument::Unresolved(_)) && !query.optional {
        let remedy = "`nclu template` shows which; try their values with --query";
        not_checked(site, "their arguments are computed while rendering", remedy);
    }
    let refusal = query.target()?.err()?;
    let severity = match (query.conditional, renderer.has_rendered()) {
        (true, _) => Severity::Warning,
        (false, false) => Severity::Error,
        // Older releases allow more.
        (false, true) => return None,
    };
    let fix = match query.written.contains("${") {
        true => "Nomad does not fill in ${…} in a template: use (env \"NAME\") with printf",
        false => "correct the argument",
    };
    let fault = at_query(severity, site, query, format!("{query} is no valid query in {renderer}"));
    Some(killing(fault.cause(refusal).fix(Risk::Safe, fix), renderer))
}

fn killing(fault: Fault, renderer: Renderer) -> Fault {
    fault.with(renderer.stalls().into_iter().find(|stall| stall.is_fatal()), stalled(renderer))
}

/// What only rendering shows, such as a field that the data lacks.
fn failed(renderer: Renderer) -> Option<Fault> {
    let stall = renderer
        .stalls()
        .into_iter()
        .find(|stall| stall.event.message.is(ErrorKind::TemplateInvalid))?;
    let is_empty = |call: &Call| {
        !call.query.optional && matches!(call.trace(), Ok(Some(trace)) if trace.result().is_empty())
    };
    if stall.indexed_nothing() && renderer.calls(Function::finds_instances).iter().any(is_empty) {
        return None;
    }
    let fault =
        Fault::error(subject(renderer), format!("a template of {renderer} fails to render"))
            .cause("the template has an error, for which Nomad kills the task")
            .fix(Risk::Safe, "correct the template at the line that the event names");
    Some(stalled(renderer)(fault, stall))
}

fn unknown_datacenter(call: &Call) -> Seen<Option<Fault>> {
    let (renderer, Some(named), None) = (call.renderer(), &call.target.datacenter, call.consul()?)
    else {
        return Ok(None);
    };
    let known = renderer.consul()?.datacenters()?;
    let severity = match () {
        _ if call.stall.is_some() => Severity::Error,
        _ if call.query.conditional => Severity::Note,
        _ => Severity::Warning,
    };
    let cause = match renderer.group.job.datacenters.contains(named) {
        true => format!("\"{named}\" is Nomad's datacenter, but a query takes Consul's"),
        false => format!("Consul has no path to \"{named}\""),
    };
    let summary = format!("{} in {renderer} names a datacenter that Consul lacks", call.query);
    let fault = at_call(severity, call, summary)
        .cause(format!("{cause}, so the request fails and the template waits"))
        .seen(consul::datacenters(), format!("Consul has {}", list(known)))
        .fix(Risk::Safe, format!("leave @{named} out, or name one of Consul's"));
    let meant = nearest(named, known.iter().map(String::as_str));
    let right = meant.map_or(String::new(), |meant| format!("@{meant}"));
    Ok(Some(correcting(fault, call, &format!("@{named}"), &right)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_query_takes_consuls_datacenter() {
        let blocked = Fixture::recorded("template-blocked-5");
        blocked.fires(&RULE, &["\"harbour\" is Nomad's", "Consul has north"]);
        blocked.with_template("proxy", r#"{{ service "stock-api@north" }}"#).silent(&RULE);
    }

    #[test]
    fn a_killed_task_is_explained_by_its_query_or_else_by_its_event() {
        let grammar = Fixture::recorded("template-failing-1").fires(&RULE, &["takes the form"]);
        let field = Fixture::recorded("template-failing-2").fires(&RULE, &["Adress"]);
        assert!(!grammar.explains.is_empty() && !field.explains.is_empty());
    }

    #[test]
    fn a_proposed_template_is_judged_by_itself() {
        let draft = |text| Fixture::recorded("template-blocked-4").proposing_template(text);
        draft("a\n{{ range services }}").fires(&RULE, &["line 2", "no `end`"]);
        draft(r#"{{ service "${NOMAD_JOB_NAME}" }}"#).fires(&RULE, &["does not fill in"]);
        draft(r#"{{ service "a.b|any" }}"#).silent(&RULE);
        draft(r#"{{ service (env "NAME") }}"#).not_checked(&RULE);
    }

    #[test]
    fn a_task_that_has_started_outweighs_the_parser() {
        let running = Fixture::recorded("template-blocked-4");
        running.with_template("billing", "{{ end }}").not_checked(&RULE);
    }
}
