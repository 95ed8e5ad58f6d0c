use super::nomad_steps;
use crate::model::login::{TokenHolder, TokenShortage};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;

pub const RULE: Rule = Rule {
    id: "vault-token-lost",
    title: "A running task's Vault token no longer exists",
    fault: "When a task's token is revoked, so are its dynamic secrets, and Vault denies every \
        request of the task and its templates. Nomad notices this only at the next renewal, after \
        up to half of the token's TTL. nclu compares the number of tokens of Nomad's auth method \
        with the number of running tasks that logged in with that method. This check needs \
        VAULT_ADDR, and a VAULT_TOKEN with the policy from `nclu policy vault`.",
    not_a_fault: "A token that reaches its maximum TTL, because Nomad then logs in again. A token \
        that Nomad does not renew, such as a batch token.",
    fix: "Replace the allocations, so that they log in again.",
    check: |cluster| {
        let shortages = cluster.optionally(|| TokenShortage::all(cluster))?;
        Ok(shortages.iter().flat_map(faults).collect())
    },
};

fn faults(shortage: &TokenShortage) -> Vec<Fault> {
    let groups = shortage.holders.chunk_by(|a, b| std::ptr::eq(a.group.spec, b.group.spec));
    groups.map(|holders| fault(shortage, holders)).collect()
}

/// `holders` are of one group.
fn fault(shortage: &TokenShortage, holders: &[TokenHolder]) -> Fault {
    let (group, method, tokens) = (holders[0].group, shortage.method, shortage.tokens);
    let (tasks, subject) = (shortage.holders.len(), Subject::from(group).part("vault"));
    let is_affected = tokens < holders.len();
    let severity = if tokens == 0 { Severity::Error } else { Severity::Warning };
    let verb = if is_affected { "is" } else { "may be" };
    let summary = format!("{group} {verb} running with a Vault token that no longer exists");
    let lost = tasks - tokens;
    let merged =
        format!("the Vault token is gone in {lost} of the {tasks} tasks of jobs {{names}}");
    let evidence = format!("{} for {}", count(tokens, "token"), count(tasks, "running task"));
    let fault = Fault::new(severity, subject, summary)
        .merge(method, merged)
        .cause(format!(
            "tokens of auth method \"{method}\" were revoked or have expired. Vault denies the \
             requests of those tasks until their next renewal fails, and Nomad logs in again"
        ))
        .seen(vault::login_tokens(method), evidence)
        .explains([State::VaultTokenLost(group.into())]);
    let fix = match tokens {
        0 => "replace the allocations, one at a time",
        _ => {
            "replace the allocations, one at a time. Vault does not list whose tokens are left. To \
             replace fewer, run `vault token lookup` with each task's secrets/vault_token first"
        }
    };
    let allocs = holders.iter().map(|it| it.alloc);
    let fault = fault.fix(Risk::Safe, fix).steps(nomad_steps::replace(group, allocs));
    // A client whose config nclu cannot read may use another auth method.
    if shortage.holders.iter().all(|it| it.is_exact) { fault } else { fault.likely() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::Gap;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    const METHOD: &str = "jwt-nomad";

    /// Jobs "shop" and "cart" need a token each, and one is revoked. "mail" has a batch token.
    fn one_revoked() -> Fixture {
        Fixture::recorded("vault-tokens-3")
    }

    /// Edited: Vault has this many tokens.
    fn with_tokens(count: usize) -> Fixture {
        one_revoked()
            .answer(vault::login_tokens(METHOD), json!({"data": {"keys": vec![""; count]}}))
    }

    #[test]
    fn too_few_tokens_are_one_finding_for_the_jobs_that_may_be_affected() {
        let faults = one_revoked().faults(&RULE);
        assert!(faults.len() == 2 && faults.iter().all(|it| it.summary.contains("may be")));
        let findings = one_revoked().findings();
        assert!(findings.len() == 1 && findings[0].summary.contains("1 of the 2 tasks"));
    }

    /// Edited: Vault has no token.
    #[test]
    fn without_any_token_each_allocation_is_named() {
        let revoked = one_revoked().outcome(vault::login_tokens(METHOD), Outcome::Absent);
        let fault = revoked.about("shop").fires(&RULE, &["is running", "nomad alloc stop"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Proven));
    }

    #[test]
    fn a_token_for_each_task_is_well_unless_other_tokens_could_hide_a_loss() {
        with_tokens(2).silent(&RULE);
        with_tokens(3).not_checked(&RULE);
        one_revoked().about("shop").not_checked(&RULE);
    }

    /// Edited: unlike the server's config, the client's config names the role for batch tokens.
    #[test]
    fn the_tasks_own_client_decides_which_token_the_task_has() {
        one_revoked()
            .edit("nomad http://", |agent| agent["config"]["Vaults"][0]["Role"] = "brief".into())
            .silent(&RULE);
    }

    #[test]
    fn tokens_that_cannot_be_counted_leave_the_exit_code_alone() {
        for blind in
            [one_revoked().deny(vault::login_tokens(METHOD)), Fixture::recorded("vault-down-1")]
        {
            blind.not_checked(&RULE);
            blind.ask(|cluster| {
                RULE.run(cluster);
                let is_listed = |gap: &Gap| gap.is_optional() && gap.what == vault::LOGIN_TOKENS;
                assert!(cluster.gaps().iter().all(|(gap, _)| is_listed(gap)));
            });
        }
    }
}
