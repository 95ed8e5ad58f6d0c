use itertools::Itertools;

use super::diagnosis::{FailedTask, for_each_failed_task};
use crate::parse::error::{Error, ErrorKind, Part};
use crate::parse::template::env::{EnvFlaw, EnvLine};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Task, Template};

pub const RULE: Rule = Rule {
    id: "task-template-unreadable",
    title: "Nomad cannot read a template, or the variables that it renders",
    fault: "With `env = true`, each rendered line must be `KEY=VALUE`. A value with a line break \
        or a quote breaks the file, unless `toJSON` escapes it. A template's `source` is a file on \
        the node, in the task's directory, and not a file next to the job file.",
    not_a_fault: "An unescaped value that happens to be plain text. A `source` that an artifact \
        downloads.",
    fix: "Pipe the value through `toJSON`. For a file next to the job file, use \
        `data = file(\"PATH\")`.",
    check: |cluster| {
        Ok([for_each_failed_task(cluster, of_failure)?, for_each::group(cluster, of_file)?]
            .concat())
    },
};

fn of_failure(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error()?;
    let fault = match () {
        _ if error.is(ErrorKind::EnvTemplateInvalid) => invalid_env(failed, error),
        _ if error.is(ErrorKind::TemplateSourceUnreadable) => missing_source(failed, error),
        _ => None,
    };
    fault.map(Fault::permanent)
}

/// The template whose file the error names. Parts of the error's path may have been dropped.
fn named<'a>(
    task: &'a Task,
    error: &Error,
    path_of: fn(&Template) -> Option<&String>,
) -> Option<(usize, &'a Template)> {
    let file_name = |path: &str| path.rsplit('/').next().map(String::from);
    let reported = error.parts(Part::Path).next().and_then(file_name);
    let candidates = || task.templates.iter().enumerate().filter(|(_, it)| path_of(it).is_some());
    let by_name = candidates().find(|(_, it)| path_of(it).and_then(|it| file_name(it)) == reported);
    by_name.or_else(|| candidates().exactly_one().ok())
}

fn missing_source(failed: &FailedTask, error: &Error) -> Option<Fault> {
    let (index, template) =
        named(failed.task, error, |it| Some(&it.source_path).filter(|path| !path.is_empty()))?;
    let source = &template.source_path;
    let fault = failed
        .fault(
            format!("cannot read the template {source}"),
            &format!("Templates/{index}/SourcePath"),
        )
        .cause(format!("source is a file on the node, and the task's directory has no {source}"))
        .fix_in_job(
            failed.group,
            format!("write data = file(\"{source}\"), or download the file as an artifact"),
            failed.block().embed_template(index, source),
        );
    error.is(ErrorKind::NoSuchFile).then_some(fault)
}

fn invalid_env(failed: &FailedTask, error: &Error) -> Option<Fault> {
    let (index, template) =
        named(failed.task, error, |it| it.env_flaws.as_ref().map(|_| &it.dest_path))?;
    let flaws = template.env_flaws.as_deref()?;
    let what = format!("cannot read its variables from {}", template.dest_path);
    let fault = |flaw: &EnvLine| failed.fault(&what, &line_path(index, flaw));
    if let Some(flaw) = flaws.iter().find(|flaw| is_certain(flaw)) {
        return Some(with_invalid_line(fault(flaw), failed.group, flaw));
    }
    let unescaped = flaws.iter().filter_map(|line| match &line.flaw {
        EnvFlaw::Unescaped(name) => Some(format!("{name} (line {})", line.line)),
        _ => None,
    });
    let names = list(unescaped);
    let which = if flaws.len() > 1 { "one of " } else { "" };
    let escape = |line: &EnvLine| {
        let old = format!("={}", line.action.as_ref()?);
        let new = format!("{} | toJSON }}}}", old.trim_end_matches(['}', ' ']));
        Some(failed.block().edit(&line_path(index, line), Edit::replace(old, new)))
    };
    let edits: Option<Vec<_>> = flaws.iter().map(escape).collect();
    let fault = fault(flaws.first()?)
        .cause(format!(
            "the value of {which}{names} has a line break or a quote, and the template does not \
             escape it"
        ))
        .fix_in_job(
            failed.group,
            format!(
                "pipe the value of {names} through toJSON, as in KEY={{{{ .Value | toJSON }}}}"
            ),
            edits.unwrap_or_default(),
        );
    Some(fault)
}

fn of_file(_: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    for_each::of(group.tasks.iter().filter(|_| group.job.proposed), |task| {
        Ok(task.templates.iter().enumerate().find_map(|(index, template)| {
            let flaw = template.env_flaws.iter().flatten().find(|flaw| is_certain(flaw))?;
            let (name, file) = (&task.name, &template.dest_path);
            let summary =
                format!("task \"{name}\" of {group} cannot read its variables from {file}");
            let path = format!("{}/Tasks/{name}/{}", group.path(), line_path(index, flaw));
            let fault = Fault::error(Subject::from(group).part(name), summary)
                .seen("the job", format!("the template for {file} has env = true"))
                .in_job_file(group.job, path);
            Some(with_invalid_line(fault, group, flaw))
        }))
    })
}

/// Whether the line fails whatever its values are.
fn is_certain(line: &EnvLine) -> bool {
    !matches!(line.flaw, EnvFlaw::Unescaped(_))
}

fn line_path(template: usize, flaw: &EnvLine) -> String {
    format!("Templates/{template}/EmbeddedTmpl/{}", flaw.line)
}

fn with_invalid_line(fault: Fault, group: Group, EnvLine { line, flaw, .. }: &EnvLine) -> Fault {
    let (problem, change) = match flaw {
        EnvFlaw::InvalidName => ("has a name that Nomad refuses", "use only letters, digits and _"),
        _ => ("has no =", "write KEY=VALUE on one line, or start a comment with #,"),
    };
    fault.cause(format!("line {line} of the env template {problem}")).fix_in_job(
        group,
        format!("{change} in line {line} of the template"),
        [],
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::address::testing::offline;
    use crate::rules::task::testing::recorded;

    #[test]
    fn the_error_is_traced_to_the_templates_line() {
        let job = |name| recorded("task-files", name);
        job("raw-value").fires(&RULE, &["SIGNING_KEY (line 2)", "toJSON"]);
        job("no-source").fires(&RULE, &["data = file(\"app.conf.tpl\")"]);
        job("escaped-value").silent(&RULE);
    }

    #[test]
    fn a_line_that_is_no_assignment_is_seen_in_the_job_file() {
        let with = |is_env: bool| {
            let template = json!({"EmbeddedTmpl": "A=1\nB: 2", "DestPath": "a", "Envvars": is_env});
            offline(json!({"Tasks": [{"Name": "main", "Templates": [template]}]}))
        };
        with(true).fires(&RULE, &["line 2 of the env template has no ="]);
        with(false).silent(&RULE);
    }
}
