//! Finds the line of a job file that a fault is about, from the fault's path in the job.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::edits;
use crate::facts::{JobKey, Scope, Submission, UnknownValue};
use crate::finding::{Fault, Graph, JobLocation, Kind};
use crate::parse::job::{Node, Secrets, UNKNOWN};
use crate::rules::{Family, address, connect, registry, task, template};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Job;
use crate::text::secret::mask_urls;

/// For each key of a group, the rule families that could report a false fault if the value under
/// that key is unknown. The innermost key of a path decides.
const FAMILIES_BY_KEY: [(&str, &[Family]); 8] = [
    ("Value", &[connect::FAMILY]),
    ("To", &[connect::FAMILY]),
    ("Templates", &[]),
    ("Networks", &[address::FAMILY, connect::FAMILY, task::FAMILY]),
    ("Services", &[address::FAMILY, connect::FAMILY, template::FAMILY, registry::FAMILY]),
    ("Config", &[address::FAMILY]),
    ("Resources", &[address::FAMILY]),
    ("Tasks", &[address::FAMILY, connect::FAMILY]),
];

/// Adds to each fault the line that it is about, if nclu has the job's file.
pub fn at_job_files(faults: Vec<Fault>, scope: &Scope) -> Vec<Fault> {
    match scope.overlay.job_files.is_empty() {
        true => for_running(faults, scope),
        false => for_proposal(faults, scope),
    }
}

/// For jobs that are proposed in files. Drops each fault that may exist only because a part of the
/// file is unknown.
fn for_proposal(faults: Vec<Fault>, scope: &Scope) -> Vec<Fault> {
    let faults = cite_files(faults, scope);
    let by_job: HashMap<_, _> =
        scope.overlay.job_files.iter().map(|f| (JobKey::from(&f.job), f)).collect();
    let proposed: HashSet<_> = scope.overlay.jobs.iter().map(JobKey::from).collect();
    let file_of = |fault: &Fault| by_job.get(&job_of(fault)?).copied();
    let is_unsure = |fault: &Fault| match file_of(fault) {
        Some(file) => {
            !file.is_whole
                || quotes_unknown(fault)
                || file.unknown_values.iter().any(|unknown| may_cause(unknown, fault))
        }
        // A proposed job without a file is only context for the other jobs.
        None => job_of(fault).is_some_and(|job| proposed.contains(&job)),
    };
    let unsure = Graph::new(&faults).with_effects(faults.iter().positions(is_unsure));
    let unsure: HashSet<_> = unsure.into_iter().collect();
    let sure = faults.into_iter().enumerate().filter(|(index, _)| !unsure.contains(index));
    let sure = sure.map(|(_, fault)| fault).collect();
    let mut faults = add_lines(sure, |fault| Vec::from_iter(file_of(fault)));
    for fault in &mut faults {
        let is_subject = |file: &&Arc<Submission>| file.file == fault.subjects[0].name;
        let file = file_of(fault).or_else(|| scope.overlay.job_files.iter().find(is_subject));
        if let Some(file) = file {
            edits::point_at_file(&mut fault.fix, file);
            edits::end_with_lint(&mut fault.fix, file, scope);
        }
        mask_quotations(fault, file.map(|file| &file.secrets).unwrap_or(&Secrets::default()));
    }
    faults
}

/// Masks secrets in a fault. A rule quotes the wrong value, which may be a misplaced secret.
fn mask_quotations(fault: &mut Fault, secrets: &Secrets) {
    let Fault { summary, cause, evidence, fix, subjects, merge, .. } = fault;
    let texts = ([summary, cause].into_iter().chain(fix.texts_mut()))
        .chain(merge.iter_mut().map(|merge| &mut merge.summary))
        .chain(evidence.iter_mut().map(|seen| &mut seen.text))
        .chain(subjects.iter_mut().flat_map(|subject| &mut subject.part));
    texts.for_each(|text| *text = mask_urls(&secrets.mask_sentence(text)));
    subjects.iter_mut().for_each(|subject| subject.name = secrets.mask_line(&subject.name));
    mask_lines(fault, secrets);
}

fn mask_lines(fault: &mut Fault, secrets: &Secrets) {
    for seen in &mut fault.evidence {
        let lines = seen.location.iter_mut().map(|at| &mut at.text).chain(&mut seen.corrected);
        lines.for_each(|line| *line = secrets.mask_line(line));
    }
}

/// For running jobs, whose files may have changed since the jobs were submitted.
fn for_running(mut faults: Vec<Fault>, scope: &Scope) -> Vec<Fault> {
    if scope.job_files.is_empty() {
        return faults;
    }
    let by_job = scope.job_files.iter().into_group_map_by(|file| JobKey::from(&file.job));
    for fix in faults.iter_mut().map(|fault| &mut fault.fix) {
        let edited = fix.steps.iter().filter_map(|step| step.place.job()).unique().collect_vec();
        // If two files define the job, only the operator knows which one runs.
        for file in edited.iter().filter_map(|job| by_job.get(job)?.iter().exactly_one().ok()) {
            edits::point_at_file(fix, file);
        }
    }
    add_lines(faults, |fault| {
        let of_job = job_of(fault).and_then(|job| by_job.get(&job)).into_iter().flatten();
        let location = fault.job_location.as_ref();
        of_job
            .copied()
            .filter(|file| location.is_some_and(|location| still_matches(location, file)))
            .collect()
    })
}

/// Adds a line to each root cause. An effect gets a line only if it has its own text to underline.
fn add_lines<'f>(
    faults: Vec<Fault>,
    files_of: impl Fn(&Fault) -> Vec<&'f Arc<Submission>>,
) -> Vec<Fault> {
    let causes: HashSet<_> = Graph::new(&faults).roots().into_iter().collect();
    let pointed = faults.into_iter().enumerate().map(|(index, fault)| {
        let underlines =
            fault.job_location.as_ref().is_some_and(|location| location.text.is_some());
        let files =
            if underlines || causes.contains(&index) { files_of(&fault) } else { Vec::new() };
        files.into_iter().fold(fault, |fault, file| add_line(fault, file))
    });
    pointed.collect()
}

/// A periodic or dispatched job is written in its parent's file.
fn job_of(fault: &Fault) -> Option<JobKey> {
    let subject = fault.subjects.iter().find(|subject| subject.kind == Kind::Job);
    let of_subject =
        subject.map(|job| JobKey::new(job.namespace.as_deref().unwrap_or(""), &job.name));
    match (&fault.job_location, of_subject) {
        (Some(location), Some(parent))
            if location.job.id.starts_with(&format!("{}/", parent.id)) =>
        {
            Some(parent)
        }
        (location, of_subject) => {
            location.as_ref().map(|location| location.job.clone()).or(of_subject)
        }
    }
}

fn may_cause(unknown: &UnknownValue, fault: &Fault) -> bool {
    let steps: Vec<_> = unknown.path.split('/').collect();
    match steps[..] {
        // These fields decide which running job is replaced, and what the job may look up.
        ["Namespace" | "Region" | "ID" | "Type"] => {
            fault.evidence.iter().any(|seen| seen.source.contains("/v1/"))
                && !address::FAMILY.has(fault.rule)
        }
        // A port's `to` may be equal to its unknown `static`.
        ["TaskGroups", .., "Value"]
            if fault.job_location.as_ref().is_some_and(|at| at.path.ends_with("/To")) =>
        {
            true
        }
        ["TaskGroups", group, ..] if unknown.is_left_out => {
            let elsewhere = |location: &JobLocation| {
                location.path.split('/').nth(1).is_some_and(|other| other != group)
            };
            let innermost = steps
                .iter()
                .rev()
                .find_map(|step| FAMILIES_BY_KEY.iter().find(|(key, _)| key == step));
            innermost
                .is_some_and(|(_, families)| families.iter().any(|family| family.has(fault.rule)))
                && !fault.job_location.as_ref().is_some_and(elsewhere)
        }
        _ => false,
    }
}

fn quotes_unknown(fault: &Fault) -> bool {
    let evidence = fault.evidence.iter().map(|seen| &seen.text);
    [&fault.summary, &fault.cause].into_iter().chain(evidence).any(|text| text.contains(UNKNOWN))
}

/// Whether the file still has the text that the fault is about.
fn still_matches(location: &JobLocation, file: &Submission) -> bool {
    let holds = |tree: &Node, text: &str| {
        let node = tree.nearest(&location.path);
        let quoted = serde_json::Value::from(text).to_string();
        node.find(text).is_some()
            || !node.is_known()
            || node.to_json().to_string().contains(&quoted[1..quoted.len() - 1])
    };
    file.tree
        .as_ref()
        .is_some_and(|tree| location.text.as_ref().is_none_or(|text| holds(tree, text)))
}

fn add_line(fault: Fault, file: &Submission) -> Fault {
    let Some(tree) = &file.tree else { return fault };
    let of_group = || Some(format!("TaskGroups/{}", fault.subjects[0].part.as_ref()?));
    let path = fault
        .job_location
        .as_ref()
        .map(|location| location.path.clone())
        .or_else(of_group)
        .unwrap_or_default();
    let (text, replacement) =
        fault.job_location.clone().map(|s| (s.text, s.replacement)).unwrap_or_default();
    let node = tree.nearest(&path);
    // If the path ends inside a text, such as a template, its last step is a line number.
    let line = path.rsplit('/').next().and_then(|step| node.line(step.parse().ok()?));
    let in_line = |text: &str| line.as_ref()?.find(text);
    let found = match &text {
        Some(text) => in_line(text).or_else(|| node.find(text)),
        None => in_line("{{"),
    };
    let mut fault = match found {
        Some(found) => {
            let in_quotes = found.text().contains("\\\"");
            let escape = |text: String| if in_quotes { text.replace('"', "\\\"") } else { text };
            fault.at(&found.reveal(), "").with(replacement.map(escape), Fault::corrected)
        }
        None => fault.at(&line.as_ref().unwrap_or(&node.span).locate(), ""),
    };
    fault.evidence.rotate_right(1);
    mask_lines(&mut fault, &file.secrets);
    fault
}

/// Corrects the source of evidence. A rule cites the API for what it read in a job, even if the job
/// came from a file.
fn cite_files(mut faults: Vec<Fault>, scope: &Scope) -> Vec<Fault> {
    let endpoint = |job: &Job| nomad::job(&job.id, &job.namespace).to_string();
    let endpoints: HashSet<_> = scope.overlay.jobs.iter().map(endpoint).collect();
    let evidence = faults.iter_mut().flat_map(|fault| &mut fault.evidence);
    for seen in evidence.filter(|seen| endpoints.contains(&seen.source)) {
        seen.source = "the job".into();
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, submission};
    use super::*;
    use crate::finding::Subject;
    use crate::rules::all;

    const TEMPLATE: &str = "task \"u\" {\ndriver = \"exec\"\ntemplate {\ndestination = \"a\"\n\
        data = <<-E\n  {{ key \"db\" }}\n  to {{ service \"db\" }}\n  E\n}\n}";

    fn about_the_template(line: usize, text: &str) -> Vec<Fault> {
        let file = submission(&in_group(TEMPLATE));
        let fault = Fault::error(Subject::from(&file.job), "")
            .in_job_file(&file.job, format!("TaskGroups/g/Tasks/u/Templates/0/EmbeddedTmpl/{line}"))
            .underlining(text, Some("api"));
        for_running(vec![fault], &Scope { job_files: vec![file], ..Scope::default() })
    }

    #[test]
    fn text_is_underlined_on_its_own_line_of_a_heredoc() {
        let seen = &about_the_template(2, "db")[0].evidence[0];
        assert_eq!(seen.source, "jobs/j.nomad:9");
        assert_eq!(seen.corrected.as_deref(), Some("  ** {{ service \"api\" }}"));
    }

    #[test]
    fn a_file_that_has_changed_since_is_not_pointed_at() {
        assert!(about_the_template(2, "cache")[0].evidence.is_empty());
    }

    #[test]
    fn a_url_in_the_wrong_place_is_quoted_without_its_secrets() {
        for key in ["port", "provider", "name"] {
            let url = "https://u:hunter2@h.test/?a=b&token=hunter2";
            let faults = lint(all(), &in_group(&format!("service {{ {key} = \"{url}\" }}")));
            let output = serde_json::to_string(&crate::finding::fold(&faults)).unwrap();
            assert!(output.contains("h.test") && !output.contains("hunter2"), "{output}");
        }
    }

    #[test]
    fn a_secret_variable_in_a_harmless_key_is_not_quoted() {
        for lines in [
            "service { port = var.db_password }",
            "service { name = \"${local.db.password}!\" }",
            "restart { mode = var.db_password }",
            "count = file(var.db_password)",
            "restart { mode = \"Hunter2xQ9vLp4Zk7Rt3W\" }",
        ] {
            let above = "variable \"db_password\" { default = \"Hunter2\" }\n\
                locals { db = { password = \"Hunter2\" } }\n";
            let faults = lint(all(), &(above.to_owned() + &in_group(lines)));
            let output = serde_json::to_string(&crate::finding::fold(&faults)).unwrap();
            assert!(!faults.is_empty() && !output.contains("Hunter2"), "{output}");
        }
    }

    #[test]
    fn a_port_is_missing_unless_a_gap_in_the_file_may_hold_it() {
        let rules = |ports: &str| {
            let lines = format!("network {{\n{ports}\n}}\nservice {{ port = \"http\" }}");
            let faults = lint(all(), &(in_group(&lines) + "variable \"v\" {}"));
            let others = faults.into_iter().filter(|fault| fault.rule != "job-variable-unset");
            others.map(|fault| fault.rule).collect_vec()
        };
        assert_eq!(rules("port \"web\" { static = var.v }"), ["address-mode-unusable"]);
        assert!(rules("port \"http\" {\nstatic = var.v\nto = 80\n}").is_empty());
        assert!(rules("dynamic \"port\" {\nfor_each = var.v\ncontent {}\n}").is_empty());
        assert_eq!(rules("prot \"http\" {}"), ["job-invalid"]);
    }
}
