use crate::model::job_file::{Destination, Release};
use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-key-unknown",
    title: "A job file has a key that nclu does not know",
    fault: "nclu knows the keys of Nomad 1.3 to 2.0. This key is not one of them, is not similar \
        to one of them, and does not belong to another block. Nomad rejects the job. The finding \
        is only a note if the servers run a newer version, or if only some versions have the key.",
    not_a_fault: "Keys in `config`, `env` and `meta`, which can have any name.",
    fix: "Remove the key. Run `nomad job validate` to see whether your version of Nomad knows the \
        key.",
    check,
};

/// The first version whose keys nclu does not know.
const NEWER: Release = (2, 1, 0);

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let note = |kind| {
        let cause = "Nomad 1.11 rejects this key, but another version may accept it";
        super::faults(cluster, kind, Severity::Note, cause, |at| {
            format!(
                "check {} with `nomad job validate` to see whether your version knows the key",
                at.file
            )
        })
    };
    let error = |cause| {
        super::faults(cluster, ProblemKind::UnknownKey, Severity::Error, cause, |at| {
            format!("remove the key from line {} of {}", at.line, at.file)
        })
    };
    let mut faults = note(ProblemKind::VersionedKey);
    if cluster
        .proposed_files()
        .iter()
        .any(|file| file.problems(ProblemKind::UnknownKey).count() > 0)
    {
        faults.extend(match Destination::of(cluster).release {
            release if release == Destination::default().release => error(
                "Nomad 1.3 to 2.0 reject this key. nclu does not know your version, and assumes \
                    one of these",
            ),
            release if release < NEWER => error("the cluster's version of Nomad rejects this key"),
            _ => note(ProblemKind::UnknownKey),
        });
    }
    Ok(faults)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    #[test]
    fn an_unknown_key_is_an_error_unless_some_version_has_it() {
        assert_eq!(only(&RULE, &in_group("teleport {}")).0, 3);
        let severity = |line| lint([&RULE], &in_group(line))[0].severity;
        assert_eq!(severity("teleport {}"), Severity::Error);
        assert_eq!(severity("max_run_duration = \"1h\""), Severity::Note);
        assert!(lint([&RULE], &in_group("cuont = 1\ndriver = \"exec\"")).is_empty());
    }
}
