use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-submission-rejected",
    title: "The servers would reject a job or a policy after the upgrade",
    fault: "The new release rejects a job or an ACL policy that the servers have stored. The \
        stored version keeps working, so the error shows only at the next deployment.",
    not_a_fault: "A stopped job. Servers that reject the job already.",
    fix: "Change the job or the policy, and submit it before the upgrade.",
    check: |cluster| super::with_outcome(cluster, Outcome::Rejected),
};
