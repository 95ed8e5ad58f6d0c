use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::model::history::History;
use crate::model::quorum::{Quorum, quorums};
use crate::parse::error::agent_log::events::Change;
use crate::rules::agent::fixes::diagnose_on;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "member-flapping",
    title: "A gossip member keeps failing and coming back",
    fault: "A Consul agent or a Nomad server has failed three times in 30 minutes. Each time, \
        Consul drops the agent's services and ends its sessions. Between those times the member \
        looks healthy. Only a log has this history, so nclu must run on the host of any member, \
        with the right to read that member's log.",
    not_a_fault: "One or two failures, as in a rolling restart. A graceful leave. A member that \
        has since stayed up, or down, for twice as long as between its failures.",
    fix: "Look for restarts, a lack of CPU and packet loss on the member's host. Open the gossip \
        port for both TCP and UDP.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

const WINDOW: SignedDuration = SignedDuration::from_mins(30);

fn check(quorum: Quorum) -> Seen<Vec<Fault>> {
    let Some(history) = History::of(&quorum) else { return Ok(Vec::new()) };
    let failures = history.events.iter().filter_map(|event| {
        let counts = matches!(event.change, Change::Failed(_)) && history.age(event.time) < WINDOW;
        Some((history.member(event).filter(|_| counts)?, event.time))
    });
    let goes_on = |times: &[Timestamp]| {
        let [.., third, second, last] = *times else { return false };
        let interval = last.duration_since(second).max(second.duration_since(third));
        history.age(last) < interval.saturating_mul(2).max(quorum.cluster.scope.settle)
    };
    let flapping = failures.into_group_map().into_iter().filter(|(_, times)| goes_on(times));
    let flapping = flapping.sorted().collect_vec();
    let Some((first, times)) = flapping.first() else { return Ok(Vec::new()) };
    let alive = quorum.members()?.into_iter().filter(|member| member.status == "alive").count();
    // An agent that loses its own network sees the others fail.
    if flapping.len() > 1 && flapping.len() * 2 > alive {
        let seen = format!("most other members keep failing, such as {first}");
        return Ok(vec![fault(&quorum, &history, &history.author, &seen, times).likely()]);
    }
    let faults = flapping
        .iter()
        .map(|(name, times)| fault(&quorum, &history, name, &format!("{name} failed"), times));
    Ok(faults.collect())
}

fn fault(quorum: &Quorum, history: &History, name: &str, seen: &str, times: &[Timestamp]) -> Fault {
    let product = quorum.product;
    let subject = match product {
        Product::Nomad => Subject::new(Kind::Server, name).part(product.program()),
        _ => Subject::node(name),
    };
    let times = list(times.iter().rev().map(|time| format!("{time:.0}")));
    Fault::warning(subject, format!("the {product} member {name} keeps failing"))
        .merge(product, format!("the {product} members {{names}} keep failing"))
        .cause_not_found("gossip stops and comes back", ["a single restart", "a graceful leave"])
        .seen(history.source, format!("{seen} at {times}"))
        .fix(
            Risk::Safe,
            "read the member's own log around these times. Look for restarts, a lack of CPU and \
             packet loss",
        )
        .step(diagnose_on(name))
        .explains([State::MemberFlaps(product, name.to_owned())])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the log of app-1 has this change of each of these members, so many minutes ago.
    fn logged(change: &str, members: &[&str], minutes: &[i64]) -> Fixture {
        let events = minutes.iter().cartesian_product(members);
        Fixture::recorded("consul-alone-1")
            .with_events(events.map(|(minutes, name)| (minutes * 60, json!({change: name}))))
    }

    #[test]
    fn three_recent_failures_are_a_problem() {
        let fixture = logged("failed", &["consul-2"], &[9, 5, 1]);
        assert!(fixture.fires(&RULE, &["consul-2 keeps failing"]).is_problem());
    }

    #[test]
    fn an_agent_that_sees_most_others_fail_is_itself_to_blame() {
        logged("failed", &["consul-1", "consul-2", "consul-3"], &[9, 5, 1])
            .fires(&RULE, &["app-1 keeps failing"]);
    }

    #[test]
    fn restarts_leaves_and_old_flaps_are_history() {
        for minutes in [&[5, 1][..], &[50, 40, 1], &[12, 11, 10]] {
            logged("failed", &["consul-2"], minutes).silent(&RULE);
        }
        logged("failed", &["consul-1", "consul-2", "consul-3"], &[2]).silent(&RULE);
        logged("left", &["consul-2"], &[9, 5, 1]).silent(&RULE);
    }
}
