use itertools::Itertools;

use super::nomad_steps;
use crate::model::login::LostToken;
use crate::model::mesh::Member;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Template;

pub const RULE: Rule = Rule {
    id: "identity-token-lost",
    title: "A running allocation's Consul token no longer exists",
    fault: "Nomad logs in to Consul once for each allocation, and never checks the token again. If \
        the token is deleted or expires, the tasks keep running and their checks keep passing. But \
        templates and proxies get no more updates, and Nomad cannot update or deregister the \
        service. Deleting an auth method deletes all its tokens, even if the method is then \
        created again. This check needs acl:read in Consul.",
    not_a_fault: "An allocation that has just started. A service that got its identity in an \
        in-place update, and so has not logged in.",
    fix: "Replace the allocations, so that they log in again.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let lost = LostToken::all(cluster, group)?;
    let Some(first) = lost.first() else { return Ok(None) };
    let stops_updates = |LostToken { login, .. }: &LostToken| match login.task {
        Some(task) => task.templates.iter().any(Template::uses_consul),
        None => Member::all_of(login.group).any(|member| member.name == login.name),
    };
    let severity = if lost.iter().any(stops_updates) { Severity::Error } else { Severity::Warning };
    let allocs = lost.iter().map(|it| it.alloc).unique_by(|alloc| &alloc.id).collect_vec();
    let logins = lost.iter().map(|it| format!("{} \"{}\"", it.login.noun(), it.login.name));
    let running = allocs.iter().map(|it| format!("{} on {}", it.short_id(), it.node_name));
    let evidence =
        format!("no token for {} of {group}, in {}", list(logins.unique()), list(running));
    let summary = format!("{group} is running with a Consul token that no longer exists");
    let fault = Fault::new(severity, group, summary)
        .merge((), "jobs {names} are running with Consul tokens that no longer exist")
        .also(allocs.iter().map(|alloc| Subject::node(&alloc.node_name)))
        .cause(
            "Consul no longer has the token from the allocation's login, and Nomad does not log \
             in again. Templates, proxies and service registrations get no more updates",
        )
        .seen(consul::login_tokens(""), evidence)
        .fix(Risk::Safe, "replace the allocations, one at a time")
        .steps(nomad_steps::replace(group, allocs.iter().copied()))
        .in_job_file(group.job, &first.login.path)
        .caused_by([State::TokenLost(group.into())])
        .explains([State::TokenUnusable(group.into())]);
    // A rollout replaces the allocations of older versions anyway.
    let stays = allocs.iter().any(|alloc| alloc.job_version == group.job.version);
    Ok(Some(match lost.iter().any(|it| it.is_certain) {
        true if stays => fault.permanent(),
        true => fault,
        false => fault.likely(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;

    /// Job "legacy" got its identity in an in-place update.
    #[test]
    fn tasks_with_their_tokens_and_a_service_that_never_logged_in_are_silent() {
        Fixture::recorded("identity-tokens-1").later(600).silent(&RULE);
    }

    #[test]
    fn of_two_tasks_with_one_name_the_time_shows_which_lost_its_token() {
        let fault = Fixture::recorded("identity-tokens-2").later(60).fires(&RULE, &["mirror"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Likely));
    }

    /// Edited: Consul has no login tokens.
    #[test]
    fn without_any_token_the_loss_is_proven_unless_the_allocation_is_new() {
        let revoked = Fixture::recorded("identity-tokens-1")
            .answer(consul::login_tokens(""), serde_json::json!([]))
            .about("proxy");
        revoked.silent(&RULE);
        assert!(revoked.later(60).fires(&RULE, &["nomad alloc stop"]).is_permanent);
    }

    #[test]
    fn tokens_that_cannot_be_listed_leave_the_exit_code_alone() {
        let blind = Fixture::recorded("identity-tokens-2").later(60).deny(consul::login_tokens(""));
        blind.not_checked(&RULE);
        blind.ask(|cluster| {
            RULE.run(cluster);
            assert!(cluster.gaps().iter().all(|(gap, _)| gap.is_optional()));
        });
    }
}
