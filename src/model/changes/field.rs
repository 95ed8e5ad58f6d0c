//! The differences between two versions of a job, in the words of a job file.

use std::fmt;

use itertools::Itertools;

use crate::parse::error::DROPPED;
use crate::snapshot::nomad::JobVersion;

/// The API's names that are not just a job file's names in another case.
const FILE_NAMES: &[(&str, &str)] = &[
    ("Affinities", "affinity"),
    ("Artifacts", "artifact"),
    ("Checks", "check"),
    ("Constraints", "constraint"),
    ("DestPath", "destination"),
    ("DynamicPorts", "port"),
    ("EmbeddedTmpl", "data"),
    ("Envvars", "env"),
    ("GetterOptions", "options"),
    ("GetterSource", "source"),
    ("Identities", "identity"),
    ("LogConfig", "logs"),
    ("MemoryMB", "memory"),
    ("MemoryMaxMB", "memory_max"),
    ("Networks", "network"),
    ("ParameterizedJob", "parameterized"),
    ("PortLabel", "port"),
    ("RelativeDest", "destination"),
    ("ReschedulePolicy", "reschedule"),
    ("ReservedPorts", "port"),
    ("RestartPolicy", "restart"),
    ("Services", "service"),
    ("SizeMB", "size"),
    ("SourcePath", "source"),
    ("Spec", "cron"),
    ("Specs", "crons"),
    ("Spreads", "spread"),
    ("Value", "static"),
    ("Templates", "template"),
    ("VolumeMounts", "volume_mount"),
    ("Volumes", "volume"),
];

/// The step of a path that follows one of these is a name that the operator chose.
const BEFORE_NAME: &[&str] =
    &["Env", "Meta", "CanaryMeta", "Config", "Volumes", "DynamicPorts", "ReservedPorts"];

/// A longer value is cut to the words that differ.
const LONG_VALUE: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// In the API's form of the job, such as `TaskGroups/app/Tasks/main/Config/image`.
    pub path: String,
    /// Such as `config.image of task "main"`.
    pub name: String,
    /// Without secrets. `None` if the field is not set, and empty for a block.
    pub from: Option<String>,
    pub to: Option<String>,
}

/// A block that only one version has is a single change. Changes to tasks come first, and what
/// Nomad adds to a job by itself comes last.
pub fn between(old: &JobVersion, new: &JobVersion) -> Vec<FieldChange> {
    let mut changes: Vec<FieldChange> = Vec::new();
    let mut blocks: Vec<String> = Vec::new();
    for path in old.fields.keys().merge(new.fields.keys()).dedup() {
        let values = [old, new].map(|version| version.fields.get(path));
        let [before, after] = values.map(|value| value.map(|it| it.variant));
        if before == after || blocks.iter().any(|block| path.starts_with(block)) {
            continue;
        }
        let [from, to] = values.map(|value| value.map(|it| it.shown.clone()));
        if [&from, &to].into_iter().flatten().any(String::is_empty) {
            blocks.push(format!("{path}/"));
        }
        let name = name(path, old.group_count.max(new.group_count) > 1);
        changes.push(FieldChange { path: path.clone(), name, from, to });
    }
    changes.sort_by_key(|change| (is_added_by_nomad(change), !change.path.contains("/Tasks/")));
    changes
}

/// A sidecar task, or a constraint for a feature that the job uses.
fn is_added_by_nomad(FieldChange { path, from, to, .. }: &FieldChange) -> bool {
    const IMPLICIT: [&str; 4] =
        ["${attr.consul.", "${attr.vault.", "${attr.nomad.", "${attr.plugins.cni."];
    let is_implicit = |value: &String| IMPLICIT.iter().any(|start| value.starts_with(start));
    let is_whole_task = |rest: &str| !rest.contains('/');
    path.split_once("/Tasks/connect-").is_some_and(|(_, rest)| is_whole_task(rest))
        || (path.contains("Constraints/") && from.iter().chain(to).all(is_implicit))
}

fn name(path: &str, has_many_groups: bool) -> String {
    let steps = path.split('/').collect_vec();
    let (owner, rest) = match steps[..] {
        ["TaskGroups", group, "Tasks", task, ref rest @ ..] if has_many_groups => {
            (format!("task \"{task}\" in group \"{group}\""), rest)
        }
        ["TaskGroups", _, "Tasks", task, ref rest @ ..] => (format!("task \"{task}\""), rest),
        ["TaskGroups", group, ref rest @ ..] => (format!("group \"{group}\""), rest),
        _ => return dotted(&steps),
    };
    if rest.is_empty() { owner } else { format!("{} of {owner}", dotted(rest)) }
}

/// `service[1].check.path`. The first block of its kind has no number.
fn dotted(steps: &[&str]) -> String {
    let mut name = String::new();
    for (previous, step) in [""].into_iter().chain(steps.iter().copied()).tuple_windows() {
        name += &match step.parse::<usize>() {
            _ if BEFORE_NAME.contains(&previous) => format!(".{step}"),
            Ok(0) => String::new(),
            Ok(index) => format!("[{index}]"),
            Err(_) => format!(".{}", file_name(step)),
        };
    }
    name.trim_start_matches('.').to_owned()
}

fn file_name(api_name: &str) -> String {
    let listed = FILE_NAMES.iter().find(|(name, _)| *name == api_name);
    listed.map_or_else(|| snake_case(api_name), |(_, name)| name.to_string())
}

pub(super) fn snake_case(name: &str) -> String {
    let letters = format!(" {name} ").chars().collect_vec();
    let letter = |(before, letter, after): (char, char, char)| {
        let starts_word = letter.is_uppercase()
            && (before.is_lowercase() || (before.is_uppercase() && after.is_lowercase()));
        starts_word.then_some('_').into_iter().chain(letter.to_lowercase())
    };
    letters.into_iter().tuple_windows().flat_map(letter).collect()
}

/// Two long values without the words that both start and end with.
fn differing_parts(from: &str, to: &str) -> [String; 2] {
    let [one, other] = [from, to].map(|value| value.split(' ').collect_vec());
    if from.len().max(to.len()) <= LONG_VALUE {
        return [from.into(), to.into()];
    }
    let start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let ends = one[start..].iter().rev().zip(other[start..].iter().rev());
    // One word on each side stays, to show where the difference is.
    let end = ends.take_while(|(a, b)| a == b).count().saturating_sub(1);
    let start = start.saturating_sub(1);
    [one, other].map(|words| {
        let cut = |count| (count > 0).then_some(&DROPPED);
        let kept = &words[start..words.len() - end];
        let kept = cut(start).into_iter().chain(kept).chain(cut(end)).join(" ");
        // A list keeps its brackets, and a text its quotes.
        let open = words[0].chars().next().filter(|it| start > 0 && "[\"".contains(*it));
        let close =
            words[words.len() - 1].chars().last().filter(|it| end > 0 && "]\"".contains(*it));
        open.into_iter().chain(kept.chars()).chain(close).collect()
    })
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        match (self.from.as_deref(), self.to.as_deref()) {
            (None, Some("")) => write!(f, "{name} was added"),
            (None, Some(to)) => write!(f, "{name} was set to {to}"),
            (Some("") | None, None) => write!(f, "{name} was removed"),
            (Some(from), None) => write!(f, "{name} was removed. It was {from}"),
            (Some(from), Some(to)) if from == to => write!(f, "{name} changed (value hidden)"),
            (Some(from), Some(to)) => {
                let [from, to] = differing_parts(from, to);
                write!(f, "{name} went from {from} to {to}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::snapshot::Answer;
    use crate::snapshot::nomad::JobHistory;

    fn sentences(old: Value, new: Value) -> Vec<String> {
        let job = |version: u64, mut group: Value| {
            group["Name"] = "app".into();
            json!({"ID": "shop", "Version": version, "SubmitTime": 1, "TaskGroups": [group]})
        };
        let body = json!({"Versions": [job(1, new), job(0, old)]}).to_string();
        let versions = JobHistory::decode(body.as_bytes()).unwrap().0.versions;
        between(&versions[1], &versions[0]).iter().map(FieldChange::to_string).collect()
    }

    #[test]
    fn a_field_has_the_name_that_a_job_file_gives_it() {
        let group = |path, cpu, password| {
            let task = json!({"Name": "a", "Resources": {"CPU": cpu}, "Env": {"Pw": password}});
            json!({"Services": [{}, {"Checks": [{"Path": path}]}], "Tasks": [task]})
        };
        assert_eq!(
            sentences(group("/up", 100, "one"), group("/live", 200, "two")),
            [
                r#"env.Pw of task "a" changed (value hidden)"#,
                r#"resources.cpu of task "a" went from 100 to 200"#,
                r#"service[1].check.path of group "app" went from "/up" to "/live""#,
            ]
        );
        assert_eq!(snake_case("TLSSkipVerify"), "tls_skip_verify");
    }

    #[test]
    fn a_new_or_removed_block_is_one_change() {
        let with = |name| json!({"Tasks": [{"Name": name, "Driver": "exec", "User": "www"}]});
        let expected = [r#"task "a" was removed"#, r#"task "a-2" was added"#];
        assert_eq!(sentences(with("a"), with("a-2")), expected);
    }

    #[test]
    fn a_long_value_is_cut_to_what_differs() {
        let line = |word| format!("{0}b {word} c {0}", "same ".repeat(9));
        assert_eq!(differing_parts(&line("old"), &line("new")), ["… b old c …", "… b new c …"]);
        let [cut, _] =
            differing_parts(&format!("[{}]", line("old")), &format!("[{}]", line("new")));
        assert_eq!(cut, "[… b old c …]");
        assert_eq!(differing_parts("a old", "a new"), ["a old", "a new"]);
    }
}
