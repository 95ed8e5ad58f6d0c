//! Completes the steps of a fix with what a job's file shows: its path, its lines and its syntax.

use crate::facts::{JobKey, Scope, Submission};
use crate::finding::{Change, Edit, Fix, JOB_FILE, Step, nclu_words};
use crate::parse::job::Node;
use crate::text::prose::plain;

pub fn point_at_file(fix: &mut Fix, file: &Submission) {
    let Some(tree) = &file.tree else { return };
    let job = Some(JobKey::from(&file.job));
    fix.change_steps(|steps| {
        for step in steps.iter_mut().filter(|step| step.place.job() == job) {
            if step.blanks.iter().any(|blank| blank.name == JOB_FILE) && step.submits().is_some() {
                *step = running(step, file, tree);
            }
            step.edit = step.edit.take().map(|edit| with_line(edit, tree));
        }
    });
}

/// A job that is only proposed is checked again, and not run.
pub fn end_with_lint(fix: &mut Fix, file: &Submission, scope: &Scope) {
    let job = JobKey::from(&file.job);
    // Alone, a job may not be given the variables of other jobs.
    let files = scope.overlay.job_files.iter();
    let files = files.filter(|it| file.inputs.are_files_shared || it.file == file.file);
    let words = nclu_words("lint", &[], None)
        .into_iter()
        .chain(scope.recheck_arguments.iter().cloned())
        .chain(variable_flags(file, "--"))
        .chain(files.map(|it| as_argument(&it.file)));
    let check = with_variable_blanks(Step::check(words), file);
    let runs_job = |step: &Step| step.submits().as_ref() == Some(&job);
    if fix.steps.iter().any(runs_job) {
        let others = fix.steps.iter().filter(|step| !runs_job(step));
        fix.risk = others.map(|step| step.risk).max().unwrap_or_default();
    }
    fix.change_steps(|steps| {
        steps.retain(|step| !runs_job(step));
        steps.push(check);
    });
}

/// `step`, with the file's path and with the flags that Nomad needs to read the file.
fn running(step: &Step, file: &Submission, tree: &Node) -> Step {
    let mut step = step.clone();
    let switches = [(is_json(tree), "-json"), (file.inputs.are_files_shared, "-hcl2-strict=false")];
    let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, it)| it.to_owned());
    let variables = variable_flags(file, "-");
    // A default may stand for a value that the running job was given.
    if file.inputs.has_variables && variables.is_empty() {
        step.text += ", with any -var and -var-file flags that you usually give it";
    }
    step.fill(JOB_FILE, switches.chain(variables).chain([as_argument(&file.file)]));
    with_variable_blanks(step, file)
}

/// A value may be a secret, so it is a blank even if nclu was given it.
fn variable_flags(file: &Submission, dashes: &str) -> Vec<String> {
    let files = file.inputs.files.iter().map(|path| format!("{dashes}var-file={path}"));
    let names = file.inputs.names.iter();
    files.chain(names.map(|name| format!("{dashes}var={name}={}", blank(name)))).collect()
}

fn with_variable_blanks(step: Step, file: &Submission) -> Step {
    let names = file.inputs.names.iter();
    names.fold(step, |step, name| step.blank(blank(name), format!("the value of var.{name}")))
}

fn blank(variable: &str) -> String {
    format!("<{}>", variable.to_uppercase().replace('-', "_"))
}

fn as_argument(path: &str) -> String {
    match path {
        "stdin" => "-".to_owned(),
        _ if path.starts_with('-') => format!("./{path}"),
        _ => path.to_owned(),
    }
}

fn is_json(tree: &Node) -> bool {
    tree.span.whole_file().text().trim_start().starts_with('{')
}

fn with_line(edit: Edit, tree: &Node) -> Edit {
    let path = edit.changed_path();
    let node = tree.nearest(&path);
    // If the path ends inside a text, such as a template, its last step is a line number.
    let line = path.rsplit('/').next().and_then(|step| node.line(step.parse().ok()?));
    let find = |old: &str| line.as_ref().and_then(|line| line.find(old)).or_else(|| node.find(old));
    let found = edit.old.as_deref().and_then(find);
    let mut edit = if is_json(tree) { edit.in_json_job() } else { edit };
    if let Some(found) = found.as_ref().filter(|found| found.text().contains("\\\"")) {
        (edit.old, edit.text) = (Some(found.text().to_owned()), edit.text.replace('"', "\\\""));
    }
    let outer = path.rsplit_once('/').map(|(outer, _)| tree.nearest(outer));
    // A block that a task inherits from its group is not the one to set.
    let inherits = |it: &&Node| !it.span.range().contains(&node.span.range().start);
    let place = outer.filter(inherits).filter(|_| edit.change == Change::Set).unwrap_or(node);
    let at = found.as_ref().unwrap_or(&place.span).locate();
    // What an earlier step adds has no line yet.
    let is_absent = edit.change == Change::Remove && outer.is_some_and(|it| std::ptr::eq(it, node));
    (edit.file, edit.line) = (Some(plain(at.file)), Some(at.line).filter(|_| !is_absent));
    edit
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::{in_group, submission, submission_with};
    use super::*;
    use crate::facts::Overlay;
    use crate::finding::{Fault, Purpose, Risk, Subject};
    use crate::model::job_file::Destination;
    use crate::parse::job::Inputs;

    const JSON_JOB: &str = r#"{"Job": {"ID": "j", "TaskGroups": [{
        "Name": "g",
        "Tasks": [{"Name": "t", "Driver": "java", "Resources": {
            "MemoryMB": 64}}]}]}}"#;

    fn fix(file: &Submission, path: &str, edit: Edit) -> Fix {
        let fault = Fault::error(Subject::from(&file.job), "");
        let mut fix = fault.edit_job(&file.job, path, edit).fix;
        point_at_file(&mut fix, file);
        fix
    }

    fn edit(text: &str, path: &str, edit: Edit) -> Edit {
        fix(&submission(text), path, edit).steps.remove(0).edit.unwrap()
    }

    /// A job with the variables `tag`, `zone` and `size`.
    fn with_variables(inputs: &Inputs) -> std::sync::Arc<Submission> {
        let declared = "variable \"tag\" {}\nvariable \"zone\" {}\nvariables { size = 1 }";
        submission_with(&Destination::default(), &(in_group("") + declared), inputs)
    }

    fn given() -> Inputs {
        Inputs {
            var_files: vec![("prod.hcl".into(), b"zone = \"a\"".into())],
            vars: vec![("tag".into(), "hunter2".into())],
            ..Inputs::default()
        }
    }

    #[test]
    fn an_edit_gets_the_line_of_its_key_or_else_of_its_block() {
        let text = in_group("restart {\nmode = \"fail\"\nattempts = 1\n}");
        let set = |settings| edit(&text, "TaskGroups/g/RestartPolicy", Edit::set(settings));
        let attempts = set(json!({"attempts": 3}));
        assert_eq!((attempts.file.as_deref(), attempts.line), (Some("jobs/j.nomad"), Some(5)));
        assert_eq!(set(json!({"render_templates": true})).line, Some(3));
        let of_task = |settings| edit(&text, "TaskGroups/g/Tasks/t", Edit::set(settings)).line;
        assert_eq!(of_task(json!({"restart": {"attempts": 3}})), of_task(json!({"user": "a"})));
    }

    #[test]
    fn a_block_that_the_file_does_not_have_yet_is_removed_without_a_line() {
        let removing = |path| edit(&in_group(""), path, Edit::remove()).line;
        assert_eq!((removing("TaskGroups/g"), removing("TaskGroups/new")), (Some(2), None));
    }

    #[test]
    fn a_json_job_gets_the_names_of_the_api_and_runs_as_json() {
        let memory = Edit::set(json!({"memory": 128}));
        let fix = fix(&submission(JSON_JOB), "TaskGroups/g/Tasks/t/Resources", memory);
        let edit = fix.steps[0].edit.as_ref().unwrap();
        assert_eq!((edit.line, edit.text.as_str()), (Some(4), r#""MemoryMB": 128"#));
        assert_eq!(fix.commands, ["nomad job run -detach -json jobs/j.nomad"]);
    }

    #[test]
    fn only_a_quoted_template_gets_escaped_quotes() {
        let replacing = |data: &str| {
            let template = format!("template {{\ndestination = \"a\"\ndata = {data}\n}}");
            let text = in_group(&format!("task \"u\" {{\ndriver = \"exec\"\n{template}\n}}"));
            let path = "TaskGroups/g/Tasks/u/Templates/0/EmbeddedTmpl/2";
            let edit = edit(&text, path, Edit::replace(r#"key "a""#, r#"key "b""#));
            (edit.line.unwrap(), edit.old.unwrap(), edit.text)
        };
        let quoted = replacing(r#""\n{{ key \"a\" }}""#);
        assert_eq!(quoted, (7, r#"key \"a\""#.into(), r#"key \"b\""#.into()));
        let heredoc = replacing("<<E\n{{ key \"a\" }}\n{{ key \"a\" }}\nE");
        assert_eq!(heredoc, (9, r#"key "a""#.into(), r#"key "b""#.into()));
    }

    #[test]
    fn a_job_runs_with_its_variables_and_no_value_is_shown() {
        let run = |inputs| fix(&with_variables(&inputs), "", Edit::remove()).steps.remove(1);
        let step = run(given());
        let command = "nomad job run -detach -var-file=prod.hcl '-var=tag=<TAG>' jobs/j.nomad";
        assert_eq!((step.command.unwrap().as_str(), step.blanks.len()), (command, 1));
        assert!(run(Inputs::default()).command.unwrap().contains("'-var=zone=<ZONE>'"));
    }

    #[test]
    fn a_variable_file_may_hold_the_variables_of_other_jobs() {
        let var_files = [("all.hcl", "zone = 1\nother = 1"), ("theirs.hcl", "other = 2")];
        let var_files = var_files.map(|(name, text)| (name.into(), text.into())).into();
        let inputs = Inputs { var_files, shared: vec!["other".into()], ..given() };
        let command = fix(&with_variables(&inputs), "", Edit::remove()).commands.concat();
        assert!(command.contains("-hcl2-strict=false -var-file=all.hcl '-var"), "{command}");
    }

    #[test]
    fn lint_checks_the_file_again_as_before_and_does_not_run_the_job() {
        let file = with_variables(&given());
        let overlay = Overlay::submitting(vec![file.clone()]);
        let scope =
            Scope { overlay, recheck_arguments: vec!["--offline".into()], ..Scope::default() };
        let mut fix = fix(&file, "TaskGroups/g", Edit::set(json!({"count": 2})));
        end_with_lint(&mut fix, &file, &scope);
        let [_, check] = &fix.steps[..] else { panic!("{fix:?}") };
        let command = "nclu lint --offline --var-file=prod.hcl '--var=tag=<TAG>' jobs/j.nomad";
        assert_eq!((check.purpose, check.command.as_deref()), (Purpose::Check, Some(command)));
        assert!(fix.commands.is_empty() && fix.risk == Risk::Safe);
    }
}
