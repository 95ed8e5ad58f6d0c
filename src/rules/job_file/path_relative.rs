use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-path-relative",
    title: "A job reads a file that Nomad finds only from the job's folder",
    fault: "`file()` takes a path from the working directory, not from the job file. This file is \
        only beside the job, so nclu read it there, and `nomad job run` fails from here.",
    not_a_fault: "A job that is always submitted from its own folder.",
    fix: "Run Nomad from the job's folder, or write the path from where Nomad is run.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let cause = "Nomad resolves the path of file() from the directory in which it is run";
    Ok(super::faults(cluster, ProblemKind::RelativePath, Severity::Note, cause, RULE.fix))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    #[test]
    fn a_path_from_the_job_is_a_note_and_one_from_here_is_not() {
        assert_eq!(only(&RULE, &in_group("meta { a = file(\"beside\") }")).0, 3);
        assert!(lint([&RULE], &in_group("meta { a = file(\"jobs/beside\") }")).is_empty());
    }
}
