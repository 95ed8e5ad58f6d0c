use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-key-unknown",
    title: "A job file has a key that nclu does not know",
    fault: "nclu knows the keys of Nomad 1.11. This one is not among them, is not close to one, and \
        belongs to no other block, so it may come from another version. It is left out of the checks.",
    not_a_fault: "Keys in `config`, `env` and `meta`, which are free.",
    fix: "`nomad job validate` tells whether your Nomad knows it.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let cause = "Nomad 1.11 refuses it, but another version may know it";
    Ok(super::faults(cluster, ProblemKind::UnknownKey, Severity::Note, cause, RULE.fix))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    #[test]
    fn a_strange_key_is_a_note_but_a_slip_or_a_stray_is_not() {
        assert_eq!(only(&RULE, &in_group("teleport {}")).0, 3);
        assert!(lint([&RULE], &in_group("cuont = 1\ndriver = \"exec\"")).is_empty());
    }
}
