use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-config-refused",
    title: "An agent would not start after the upgrade",
    fault: "The agent has a key, a value, a plugin option or a flag that the new release \
        rejects. nclu reads the files of an agent on this host, and asks any other agent for the \
        settings that it runs with.",
    not_a_fault: "An agent whose release rejects the setting already. `config-invalid` reports \
        that.",
    fix: "Remove or correct the setting before you install the new release.",
    check: |cluster| super::with_outcome(cluster, Outcome::NoStart),
};
