use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-behaviour-changed",
    title: "Something would work differently after the upgrade",
    fault: "A job or an agent uses a feature that the new release treats differently, such as a \
        constraint's comparison or a default of the Docker driver.",
    not_a_fault: "If nclu cannot tell whether the difference does harm, the finding is a note.",
    fix: "Check what the finding names before the upgrade.",
    check: |cluster| super::with_outcome(cluster, Outcome::Differs),
};
