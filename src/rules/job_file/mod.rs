//! Rules about errors in job files.

pub mod driver_unknown;
mod edits;
pub mod invalid;
pub mod key_ignored;
pub mod key_unknown;
pub mod network_mode_unknown;
pub mod path_relative;
pub mod pointing;
pub mod port_undefined;
pub mod signal_unknown;
#[cfg(test)]
pub mod testing;
pub mod token_in_env;
pub mod variable_unset;

use super::Family;
use super::prelude::*;
use crate::parse::job::{Node, Problem, ProblemKind};
use crate::text::location::Location;

pub const FAMILY: Family = Family {
    name: "job-file",
    title: "Job files",
    rules: &[
        invalid::RULE,
        variable_unset::RULE,
        key_unknown::RULE,
        key_ignored::RULE,
        network_mode_unknown::RULE,
        driver_unknown::RULE,
        signal_unknown::RULE,
        path_relative::RULE,
        port_undefined::RULE,
        token_in_env::RULE,
    ],
    prefetch: |cluster| {
        drop((crate::model::job_file::Destination::of(cluster), cluster.get(nomad::namespaces())))
    },
};

/// A fault for each problem of this kind in the files. `effect` follows the problem's file and line
/// in the cause. `default_fix` words the fix for a problem that has no `help`.
fn faults(
    cluster: &Cluster,
    kind: ProblemKind,
    severity: Severity,
    effect: &str,
    default_fix: fn(&Location) -> String,
) -> Vec<Fault> {
    let fault = |file: &str, problem: &Problem| {
        let subject = Subject::new(Kind::File, file).part(&problem.message);
        let at = problem.span.locate();
        Fault::new(severity, subject, problem.summary.as_ref().unwrap_or(&problem.message))
            .cause(format!("line {} of {} {effect}", at.line, at.file))
            .at(&at, "")
            .with(problem.replacement.as_ref(), Fault::corrected)
            .fix(Risk::Safe, problem.help.clone().unwrap_or_else(|| default_fix(&at)))
            .steps(edit(problem, &at).map(Step::edit))
    };
    let files = cluster.proposed_files().iter();
    files.flat_map(|file| file.problems(kind).map(|problem| fault(&file.file, problem))).collect()
}

/// `None` if the text to change is masked, because the operator could not find it in the file.
fn edit(problem: &Problem, at: &Location) -> Option<Edit> {
    let mut edit = Edit::replace_at(at, problem.replacement.as_deref().unwrap_or_default());
    let old = edit.old.take().filter(|old| problem.span.text().starts_with(old))?;
    let key = old.trim_matches('"');
    let is_key = key.chars().all(|it| it.is_alphanumeric() || it == '_');
    match problem.kind {
        _ if problem.replacement.is_some() => edit.old = Some(old),
        ProblemKind::UnknownKey if is_key => {
            edit = Edit::remove().at(at);
            edit.key = Some(key.to_owned());
        }
        _ => return None,
    }
    Some(edit)
}

/// Runs a check on each group in the files. The check also gets the group as it is written, which
/// has the values that a stored job does not keep.
fn each_group(cluster: &Cluster, check: impl Fn(Group, &Node) -> Vec<Fault>) -> Seen<Vec<Fault>> {
    let groups = cluster.proposed_files().iter().flat_map(|file| {
        let written = file.tree.iter().flat_map(|tree| tree.blocks("TaskGroups"));
        Group::all_of(&file.job).zip(written)
    });
    Ok(groups.flat_map(|(group, written)| check(group, written)).collect())
}
