use crate::model::job_file::Destination;
use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-key-unknown",
    title: "A job file has a key that the cluster's version of Nomad does not have",
    fault: "nclu knows which keys each version from Nomad 1.3.0 to 2.0.5 has. The servers' version \
        does not have this key. Without a cluster, nclu assumes the newest of these versions. If \
        the servers run a version that nclu does not know, an unknown key is only a note.",
    not_a_fault: "Keys in `config`, `env` and `meta`, which can have any name. `job-invalid` \
        reports a key that is misspelled or in the wrong block.",
    fix: "Remove the key, or upgrade Nomad. Run `nomad job validate` to see whether your version \
        of Nomad knows the key.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if cluster.proposed_files().iter().all(|file| file.problems.is_empty()) {
        return Ok(Vec::new());
    }
    let release = Destination::of(cluster).describe_release();
    let effect = format!(
        "has a key that {release} does not have. That version's `nomad job run` rejects the job"
    );
    let errors = super::faults(cluster, ProblemKind::UnknownKey, Severity::Error, &effect, |at| {
        format!("remove the key from line {} of {}", at.line, at.file)
    });
    let effect = format!("has a key that nclu does not know. nclu has no list for {release}");
    let notes = super::faults(cluster, ProblemKind::UnverifiedKey, Severity::Note, &effect, |at| {
        format!("check {} with `nomad job validate`", at.file)
    });
    Ok(errors.into_iter().chain(notes.into_iter().map(Fault::likely)).collect())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, on_release, only};
    use super::*;

    #[test]
    fn without_a_cluster_the_newest_release_decides_and_is_named() {
        assert_eq!(only(&RULE, &in_group("teleport {}")).0, 3);
        let fault = &lint([&RULE], &in_group("teleport {}"))[0];
        assert!(fault.severity == Severity::Error && fault.cause.contains("2.0.5 (assumed)"));
        assert!(lint([&RULE], &in_group("max_run_duration = \"1h\"")).is_empty());
        assert!(lint([&RULE], &in_group("cuont = 1\ndriver = \"exec\"")).is_empty());
    }

    #[test]
    fn a_key_of_a_later_release_is_an_error() {
        let job = in_group("disconnect {}");
        let fault = on_release("1.7.7", &job).fires(&RULE, &["Nomad 1.7.7", "1.8.0 or later"]);
        assert_eq!(fault.severity, Severity::Error);
        on_release("1.8.0", &job).silent(&RULE);
    }

    #[test]
    fn a_newer_release_may_have_an_unknown_template_function() {
        let template = "template {\ndata = \"{{ teleport }}\"\ndestination = 1\n}";
        let job = in_group(&format!("task \"u\" {{\ndriver = \"exec\"\n{template}\n}}"));
        let rule = &crate::rules::template::query_invalid::RULE;
        on_release("2.0.5", &job).fires(rule, &["does not exist"]);
        on_release("2.1.0", &job).not_checked(rule);
    }

    #[test]
    fn for_a_newer_release_any_unknown_key_is_only_a_note() {
        for line in ["teleport {}", "counts = 1", "driver = \"exec\""] {
            let fixture = on_release("2.0.6", &in_group(line));
            assert_eq!(fixture.fires(&RULE, &["2.0.6"]).severity, Severity::Note);
            fixture.silent(&super::super::invalid::RULE);
        }
    }
}
