use crate::model::upgrade::Outcome;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upgrade-breaks",
    title: "Something that works would stop working after the upgrade",
    fault: "A task, a template, a plugin, a token or a client depends on something that the new \
        release does not have. For example, from Nomad 1.10 a task gets a Consul or Vault token \
        only with a workload identity. A running task often fails only when it is next replaced.",
    not_a_fault: "A job whose nodes have the change already. A job without an identity, if Consul \
        allows requests without a token.",
    fix: "Make the change that the finding names while the older release still runs.",
    check: |cluster| super::with_outcome(cluster, Outcome::Breaks),
};
