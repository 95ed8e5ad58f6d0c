use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-path-relative",
    title: "A job reads a file that Nomad finds only from the job file's directory",
    fault: "`file()` resolves a path from the working directory, not from the job file. The file \
        exists only next to the job file, so nclu read that copy. `nomad job run` fails in the \
        current directory.",
    not_a_fault: "A job that is always submitted from its own directory.",
    fix: "Run `nomad job run` in the job file's directory, or make the path relative to the \
        directory where you run the command.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let effect = "gives file() a path that Nomad resolves from the working directory";
    Ok(super::faults(cluster, ProblemKind::RelativePath, Severity::Note, effect, |at| {
        format!("make the path at {at} relative to the working directory")
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    #[test]
    fn only_a_path_relative_to_the_job_file_is_a_note() {
        assert_eq!(only(&RULE, &in_group("meta { a = file(\"beside\") }")).0, 3);
        assert!(lint([&RULE], &in_group("meta { a = file(\"jobs/beside\") }")).is_empty());
    }
}
