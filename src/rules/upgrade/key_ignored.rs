use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-key-ignored",
    title: "A key would have no effect after the upgrade",
    fault: "The new release accepts a key of an agent or a job, and ignores it. For example, from \
        Nomad 1.10 a group with `max_client_disconnect` loses its allocations as soon as its node \
        is cut off.",
    not_a_fault: "A key that has its default value is only a note.",
    fix: "Replace the key with the setting that the finding names.",
    check: |cluster| super::with_outcome(cluster, Outcome::Ignored),
};
