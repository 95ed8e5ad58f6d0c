use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-release-faulty",
    title: "The release to upgrade to has a serious bug",
    fault: "Nomad's upgrade notes warn against this patch release. For example, 1.9.2 can lose the \
        cluster's state.",
    not_a_fault: "A bug in a feature that the cluster does not use. A faulty release that the \
        upgrade only passes over.",
    fix: "Upgrade to the last patch release of the same series.",
    check: |cluster| super::with_outcome(cluster, Outcome::Faulty),
};
