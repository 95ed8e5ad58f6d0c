use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-variable-unset",
    title: "A job's variable has no value",
    fault: "A variable has no default, and no `--var`, `--var-file` or `NOMAD_VAR_` gives it a value. \
        Nomad refuses such a job even if the variable is unused. nclu checks the rest of the file, \
        and lists what depends on the variable as not checked.",
    not_a_fault: "A variable whose default is empty or null.",
    fix: "Give nclu the same variables as `nomad job run` gets, or give the variable a default.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let cause = "Nomad refuses the job without it; what depends on it is not checked";
    Ok(super::faults(cluster, ProblemKind::UnsetVariable, Severity::Warning, cause, RULE.fix))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;
    use crate::rules::all;

    #[test]
    fn it_is_one_warning_however_often_it_is_used_and_the_rest_is_checked() {
        let lines = "count = var.n\nephemeral_disk { size = var.n }\nrestart { mode = \"no\" }";
        let text = format!("variable \"n\" {{}}\n{}", in_group(lines));
        assert_eq!(only(&RULE, &text).0, 1);
        let rules: Vec<_> = lint(all(), &text).iter().map(|fault| fault.rule).collect();
        assert_eq!(rules, ["job-invalid", RULE.id]);
    }

    #[test]
    fn an_empty_default_is_a_value() {
        assert!(
            lint([&RULE], &format!("variable \"n\" {{ default = \"\" }}\n{}", in_group("")))
                .is_empty()
        );
    }
}
