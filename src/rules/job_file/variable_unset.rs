use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-variable-unset",
    title: "A job's variable has no value",
    fault: "A variable has no default, and no `--var`, `--var-file` or `NOMAD_VAR_` sets it. \
        Nomad rejects the job even if the variable is unused. nclu checks the rest of the file, \
        and lists the values that depend on the variable as not checked.",
    not_a_fault: "A variable whose default is empty or null.",
    fix: "Pass nclu the same variables that you pass to `nomad job run`, or give the variable a \
        default.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let effect = "declares the variable without a default, so Nomad rejects the job. nclu did not \
        check the values that depend on this variable";
    Ok(super::faults(cluster, ProblemKind::UnsetVariable, Severity::Warning, effect, |at| {
        format!("set the variable that is declared at {at}")
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;
    use crate::rules::all;

    #[test]
    fn an_unset_variable_is_one_warning_and_the_rest_is_checked() {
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
