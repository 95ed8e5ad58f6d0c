use crate::parse::job::ProblemKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-key-unknown",
    title: "A job file has a key that nclu does not know",
    fault: "nclu knows the keys of Nomad 1.11. This key is not one of them, is not similar to one \
        of them, and does not belong to another block. The key may come from another version of \
        Nomad. nclu does not check the key.",
    not_a_fault: "Keys in `config`, `env` and `meta`, which can have any name.",
    fix: "Run `nomad job validate` to see whether your version of Nomad knows the key.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let cause = "Nomad 1.11 rejects this key, but another version may accept it";
    Ok(super::faults(cluster, ProblemKind::UnknownKey, Severity::Note, cause, |at| {
        format!(
            "check {} with `nomad job validate` to see whether your version knows the key",
            at.file
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    #[test]
    fn an_unknown_key_is_a_note_unless_it_is_misspelled_or_misplaced() {
        assert_eq!(only(&RULE, &in_group("teleport {}")).0, 3);
        assert!(lint([&RULE], &in_group("cuont = 1\ndriver = \"exec\"")).is_empty());
    }
}
