//! Completes the steps of a fix with what a job's file shows: its path, its lines and its syntax.

use crate::facts::{JobKey, Submission};
use crate::finding::{Edit, Fix, JOB_FILE, Step, nclu_words};
use crate::parse::job::Node;

pub fn point_at_file(fix: &mut Fix, file: &Submission) {
    let Some(tree) = &file.tree else { return };
    let job = Some(JobKey::from(&file.job));
    fix.change_steps(|steps| {
        for step in steps.iter_mut().filter(|step| step.place.job() == job) {
            step.fill(JOB_FILE, &as_argument(&file.file));
            step.edit = step.edit.take().map(|edit| with_line(edit, tree));
        }
    });
}

/// A job that is only proposed is checked again, and not run.
pub fn end_with_lint(fix: &mut Fix, file: &Submission) {
    let job = JobKey::from(&file.job);
    fix.change_steps(|steps| {
        steps.retain(|step| step.submits().is_none_or(|submitted| submitted != job));
        steps.push(Step::check(nclu_words("lint", &[], Some(&file.file))));
    });
}

fn as_argument(path: &str) -> String {
    if path.starts_with('-') { format!("./{path}") } else { path.to_owned() }
}

fn with_line(edit: Edit, tree: &Node) -> Edit {
    let path = edit.changed_path();
    let node = tree.nearest(&path);
    // If the path ends inside a text, such as a template, its last step is a line number.
    let line = path.rsplit('/').next().and_then(|step| node.line(step.parse().ok()?));
    let find = |old: &str| line.as_ref().and_then(|line| line.find(old)).or_else(|| node.find(old));
    let found = edit.old.as_deref().and_then(find);
    let is_json = tree.span.whole_file().text().trim_start().starts_with('{');
    let mut edit = if is_json { edit.in_json_job() } else { edit };
    if let Some(found) = found.as_ref().filter(|found| found.text().contains("\\\"")) {
        (edit.old, edit.text) = (Some(found.text().to_owned()), edit.text.replace('"', "\\\""));
    }
    let at = found.as_ref().unwrap_or(&node.span).locate();
    (edit.file, edit.line) = (Some(crate::text::prose::plain(at.file)), Some(at.line));
    edit
}
