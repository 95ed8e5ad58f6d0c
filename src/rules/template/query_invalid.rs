use itertools::Itertools;

use super::pointing::{
    at_call, at_line, at_query, corrected, correcting, each_task, edit_line, edit_query, editing,
    rewriting, stalled, subject,
};
use crate::model::job_file::Destination;
use crate::model::query::{Call, Renderer, TaskTemplate};
use crate::parse::error::{Error, ErrorKind, Part};
use crate::parse::template::{Argument, Backend, Function, Query, ScanError, Target, WrongCall};
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "template-query-invalid",
    title: "A template or one of its queries is invalid",
    fault: "Nomad kills the task at once if a template does not parse, cannot be executed, or has \
        a query with a malformed argument. `@DATACENTER` names a Consul datacenter, not a Nomad \
        datacenter. If Consul does not know the datacenter, the task stays pending.",
    not_a_fault: "Nomad and Consul datacenters that only have different names. An argument that is \
        computed during rendering, and a template from a `source` file, are listed as not checked.",
    fix: "Correct the template. Test a query with `nclu template --query`.",
    check: |cluster| each_task(cluster, check),
};

const OTHER_BRACES: &str =
    "If the braces are for another program, set left_delimiter and right_delimiter";
/// The fields of a service's instance.
const FIELDS: &str = "Address Port Name ID Tags Node NodeAddress NodeMeta ServiceMeta Status";

fn check(renderer: Renderer) -> Seen<Vec<Fault>> {
    let mut faults = Vec::new();
    for site in renderer.sites() {
        faults.extend(syntax_error(site));
        faults.extend(wrong_call(site));
        faults.extend(site.scan.queries.iter().filter_map(|query| malformed(site, query)));
    }
    if faults.is_empty() {
        faults.extend(render_error(renderer));
    }
    let calls = renderer.calls(|function| function.backend() == Backend::Consul);
    let with_datacenter = calls.iter().filter(|call| call.target.datacenter.is_some());
    faults.extend(for_each::of(with_datacenter, unknown_datacenter)?);
    Ok(faults)
}

fn not_checked(site: TaskTemplate, reason: &str, remedy: &str) {
    let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
    let gap = site.renderer.cluster.mark_not_checked("some templates' queries", failure);
    if site.standalone {
        site.renderer.cluster.require(&gap);
    }
}

fn syntax_error(site: TaskTemplate) -> Option<Fault> {
    let renderer = site.renderer;
    if !site.source_path.is_empty() {
        not_checked(
            site,
            "the template text is in a source file, not in the job",
            "run `nclu template --file` on the source file",
        );
    }
    // If the task has started, Go accepts the template. A newer Nomad may have more functions.
    let may_be_valid = || {
        renderer.has_rendered()
            || site.scan.has_unknown_function && Destination::of(renderer.cluster).is_newer()
    };
    let (ScanError::Syntax { line, message }, false) = (site.scan.error.as_ref()?, may_be_valid())
    else {
        not_checked(
            site,
            "nclu cannot parse the templates",
            "run `nclu template` to see which templates, and why",
        );
        return None;
    };
    let subject = subject(renderer);
    let subject = if site.standalone { subject } else { subject.part(&site.dest_path) };
    let fault = Fault::error(subject, format!("a template of {renderer} does not parse"))
        .permanent()
        .cause(format!("line {line} of the template: {message}"));
    let fix = format!("correct line {line} of the template. {OTHER_BRACES}");
    let fault = rewriting(fault, renderer, &fix);
    Some(with_fatal_event(at_line(fault, site, *line, message), renderer))
}

fn wrong_call(site: TaskTemplate) -> Option<Fault> {
    let renderer = site.renderer;
    let call = site.scan.wrong_calls.iter().min_by_key(|call| call.conditional)?;
    let WrongCall { function, line, wanted, given, conditional } = call;
    let severity = match (conditional, renderer.has_rendered()) {
        (true, false) => Severity::Warning,
        (false, false) => Severity::Error,
        (_, true) => return None,
    };
    let subject = subject(renderer);
    let subject = if site.standalone { subject } else { subject.part(&site.dest_path) };
    let wanted = count(*wanted, "argument");
    let problem = format!("{function} takes {wanted}, and gets {given}");
    let fault = Fault::new(severity, subject, format!("a template of {renderer} fails to render"))
        .permanent()
        .cause(format!("line {line} of the template: {problem}"));
    let fix = format!("give {function} {wanted} on line {line} of the template. {OTHER_BRACES}");
    let fault = if *given > 0 || site.standalone {
        rewriting(fault, renderer, &fix)
    } else {
        let edit = Edit::replace(function, format!("{function} <ARGUMENTS>"));
        let step = Step::edit_job(renderer.group.job, &format!("{}/{line}", site.path()), edit);
        let step = step.blank("<ARGUMENTS>", format!("the {wanted} of {function}"));
        fault.fix(Risk::Safe, fix).step_in_job(renderer.group.job, step)
    };
    Some(with_fatal_event(at_line(fault, site, *line, &problem), renderer))
}

fn malformed(site: TaskTemplate, query: &Query) -> Option<Fault> {
    let renderer = site.renderer;
    if matches!(query.argument, Argument::Unresolved(_)) && !query.optional {
        let remedy = "run `nclu template` to see which queries, and test their values with --query";
        not_checked(site, "the arguments are computed during rendering", remedy);
    }
    let refusal = query.target()?.err()?;
    let severity = match (query.conditional, renderer.has_rendered()) {
        (true, _) => Severity::Warning,
        (false, false) => Severity::Error,
        // Older releases allow more.
        (false, true) => return None,
    };
    let fix = match query.written.contains("${") {
        true => {
            "use (env \"NAME\") with printf. Nomad does not interpolate ${…} in a template".into()
        }
        false => format!(
            "correct the argument of {} on line {} of the template",
            query.function, query.line
        ),
    };
    let fault =
        at_query(severity, site, query, format!("{query} is not a valid query in {renderer}"));
    let fault = match without_spaces(site, query) {
        Some(step) => editing(fault.fix(Risk::Safe, fix), site, Some(step)),
        None => rewriting(fault, renderer, &fix),
    };
    Some(with_fatal_event(fault.permanent().cause(refusal), renderer))
}

/// The edit for a query that is valid without its spaces.
fn without_spaces(site: TaskTemplate, query: &Query) -> Option<Step> {
    let (literal, _) = corrected(query, " ", "")?;
    let joined = literal.replace(' ', "");
    Target::parse(query.function, &joined).ok()?;
    edit_query(site, query, Edit::replace(literal, joined))
}

fn with_fatal_event(fault: Fault, renderer: Renderer) -> Fault {
    fault.with(renderer.stalls().into_iter().find(|stall| stall.is_fatal()), stalled(renderer))
}

/// Reports an error that only rendering shows, such as an unknown field.
fn render_error(renderer: Renderer) -> Option<Fault> {
    let stall = renderer
        .stalls()
        .into_iter()
        .find(|stall| stall.event.message.is(ErrorKind::TemplateInvalid))?;
    let is_empty = |call: &Call| {
        !call.query.optional && matches!(call.trace(), Ok(Some(trace)) if trace.result().is_empty())
    };
    if stall.is_index_out_of_range()
        && renderer.calls(Function::finds_instances).iter().any(is_empty)
    {
        return None;
    }
    let line = stall.event.message.template_line();
    // The event does not say which of several templates fails.
    let site = renderer.sites().exactly_one().ok();
    let template = site.map_or("one of the task's templates".to_owned(), |site| {
        format!("template {}", site.dest_path)
    });
    let place = line.map_or(template.clone(), |line| format!("line {line} of {template}"));
    let fault =
        Fault::error(subject(renderer), format!("a template of {renderer} fails to render"))
            .cause(format!("an expression in {place} fails, so Nomad kills the task"))
            .with(site.zip(line), |fault, (site, line)| {
                fault.in_job_file(renderer.group.job, format!("{}/{line}", site.path()))
            })
            .caused_by([State::TemplateFails(renderer.group.into())]);
    let error = stall.event.message.error();
    let key = error.parts(Part::Name).last().filter(|_| error.is(ErrorKind::NoSuchMapKey));
    let replace = |old: &str, new: &str| {
        let (site, line) = site.zip(line)?;
        edit_line(site, line, Edit::replace(format!(".{old}"), format!(".{new}")))
    };
    let (fault, fix, step) = if let Some(key) = key {
        let is_in_secret = error.parts(Part::Name).any(|field| field.starts_with(".Data."));
        let (fault, fix) = missing_key(fault, renderer, key, is_in_secret);
        (fault, fix, replace(key, "<KEY>").map(|it| it.blank("<KEY>", "a key that the data has")))
    } else if let Some((field, meant)) = misspelled_field(renderer, error) {
        (fault, format!("in {place}, change .{field} to .{meant}"), replace(field, meant))
    } else {
        (fault, format!("in {place}, correct the expression that the event quotes"), None)
    };
    let fault = match step {
        Some(step) => fault.fix(Risk::Safe, fix).step_in_job(renderer.group.job, step),
        None => rewriting(fault, renderer, &fix),
    };
    Some(stalled(renderer)(fault, stall))
}

/// The field that the event quotes, and the field of an instance that is nearly the same.
fn misspelled_field<'a>(renderer: Renderer, error: &'a Error) -> Option<(&'a str, &'static str)> {
    renderer.calls(Function::finds_instances).first()?;
    let field = error.parts(Part::Name).find_map(|name| Some(name.rsplit_once('.')?.1))?;
    let is_known = FIELDS.split(' ').any(|known| known == field);
    Some((field, misspelled(field, FIELDS.split(' ')).filter(|_| !is_known)?))
}

/// The fault with its cause, and the fix.
fn missing_key(fault: Fault, renderer: Renderer, key: &str, is_in_secret: bool) -> (Fault, String) {
    let secrets = renderer.calls(|function| function == Function::Secret);
    let owner = match &secrets[..] {
        [only] if is_in_secret => format!("Vault secret \"{}\"", only.target.name),
        _ if is_in_secret => "the Vault secret".to_owned(),
        _ => "the data".to_owned(),
    };
    let fault = fault.cause(format!(
        "the template reads the key \"{key}\", but {owner} has no such key. With \
             error_on_missing_key, Nomad then kills the task"
    ));
    (fault, format!("correct \"{key}\" in the template, or add this key to {owner}"))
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
        true => format!("\"{named}\" is a Nomad datacenter, but a query needs a Consul datacenter"),
        false => format!("Consul has no path to datacenter \"{named}\""),
    };
    let summary =
        format!("{} in {renderer} names a datacenter that Consul does not know", call.query);
    let fault = at_call(severity, call, summary)
        .cause(format!("{cause}. The request fails, and the template waits"))
        .seen(consul::datacenters(), format!("Consul has these datacenters: {}", list(known)))
        .fix(Risk::Safe, format!("remove @{named} from the query, or use a Consul datacenter"));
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
        blocked.fires(&RULE, &["\"harbour\" is a Nomad datacenter", "these datacenters: north"]);
        blocked.with_template("proxy", r#"{{ service "stock-api@north" }}"#).silent(&RULE);
    }

    #[test]
    fn a_missing_key_is_named_with_its_secret() {
        Fixture::recorded("vault-policies-5")
            .fires(&RULE, &["key \"pasword\", but Vault secret \"kv/data/shop/db\""]);
    }

    /// Edited: Nomad has just replaced the failed allocation.
    #[test]
    fn a_failure_counts_until_its_replacement_has_started() {
        let replaced = |started: &str| {
            Fixture::recorded("vault-policies-5").edit(
                "nomad /v1/allocations?namespace=*&stale",
                |allocs| {
                    let allocs = allocs.as_array_mut().unwrap();
                    let mut next = allocs.iter().find(|it| it["JobID"] == "typo").unwrap().clone();
                    for alloc in allocs.iter_mut() {
                        (alloc["DesiredStatus"], alloc["ClientStatus"]) =
                            ("stop".into(), "failed".into());
                    }
                    (next["ID"], next["ClientStatus"]) = ("next".into(), "pending".into());
                    next["DesiredStatus"] = "run".into();
                    next["TaskStates"]["main"] = json!({"State": "pending", "StartedAt": started});
                    allocs.push(next);
                },
            )
        };
        assert!(replaced("0001-01-01T00:00:00Z").fires(&RULE, &["pasword"]).is_problem());
        assert!(replaced("2100-01-01T00:00:00Z").faults(&RULE).is_empty());
    }

    #[test]
    fn a_killed_task_is_explained_by_its_query_or_else_by_its_event() {
        let grammar = Fixture::recorded("template-failing-1").fires(&RULE, &["takes the form"]);
        let field = Fixture::recorded("template-failing-2").fires(&RULE, &["Adress", "line 1 of"]);
        assert!(!grammar.explains.is_empty() && !field.explains.is_empty());
    }

    #[test]
    fn a_proposed_template_is_checked_without_events() {
        let draft = |text| Fixture::recorded("template-blocked-4").proposing_template(text);
        draft("a\n{{ range services }}").fires(&RULE, &["line 2", "no `end`"]);
        draft(r#"{{ service "${NOMAD_JOB_NAME}" }}"#).fires(&RULE, &["does not interpolate"]);
        draft(r#"{{ service "a.b|any" }}"#).silent(&RULE);
        draft(r#"{{ service (env "NAME") }}"#).not_checked(&RULE);
    }

    #[test]
    fn a_parse_error_is_not_reported_if_the_task_has_started() {
        let running = Fixture::recorded("template-blocked-4");
        running.with_template("billing", "{{ end }}").not_checked(&RULE);
    }

    #[test]
    fn a_call_needs_the_right_number_of_arguments() {
        let draft = |text| Fixture::recorded("template-blocked-4").proposing_template(text);
        let fault = draft("a\n{{ key }}").fires(&RULE, &["line 2", "key takes 1 argument"]);
        assert_eq!(fault.severity, Severity::Error);
        let branch = draft(r#"{{ if env "A" }}{{ keyOrDefault "a" }}{{ end }}"#);
        assert_eq!(branch.fires(&RULE, &["2 arguments, and gets 1"]).severity, Severity::Warning);
        draft(r#"{{ "a" | key | split "," | join " " }}{{ services }}"#).silent(&RULE);
    }
}
