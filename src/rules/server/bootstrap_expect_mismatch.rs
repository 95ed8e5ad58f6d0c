use itertools::Itertools;

use crate::model::quorum::{Quorum, quorums};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "bootstrap-expect-mismatch",
    title: "The servers' bootstrap_expect keeps a cluster from forming, or splits it",
    fault: "No first leader appears, because the servers' values differ or fewer have joined than \
        they expect. Where several have the value 1, each leads a cluster of its own.",
    not_a_fault: "A formed cluster that has grown past the value, and servers of other regions.",
    fix: "Set the same value on every server, and have that many join.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let (product, voters) = (quorum.product, quorum.voters()?);
    let alive = quorum.servers()?.into_iter().filter(|server| server.is_alive()).collect_vec();
    let values = alive.iter().filter_map(|server| server.expects).unique().collect_vec();
    let loners = alive.iter().filter(|server| server.expects == Some(1)).collect_vec();
    let is_forming = !quorum.has_leader && voters.is_empty();
    let same = "give every server the same bootstrap_expect, and restart those that you changed";
    let (summary, cause, risk, fix) = match values[..] {
        _ if loners.len() > 1 && loners.iter().any(|server| !voters.contains(&server.address)) => (
            "is split into several clusters",
            format!(
                "{} each have bootstrap_expect = 1, and so each elected itself",
                list(loners.iter().map(|server| server.name))
            ),
            Risk::RisksData,
            "choose the server whose state to keep; empty the others' data_dir and start them without bootstrap_expect = 1",
        ),
        [_, _, ..] if is_forming => (
            "cannot form a cluster",
            format!("the servers expect different numbers: {}", list(&values)),
            Risk::MayInterrupt,
            same,
        ),
        [expected] if is_forming && alive.len() < expected => (
            "cannot form a cluster",
            format!("the servers wait for {expected}, and only {} joined", alive.len()),
            Risk::Safe,
            "start the other servers and check their retry_join, or lower bootstrap_expect",
        ),
        _ => return Ok(None),
    };
    let each = alive.iter().map(|server| {
        format!(
            "{} expects {}",
            server.name,
            server.expects.map_or("nothing".to_owned(), |n| n.to_string())
        )
    });
    let fault = Fault::error(Subject::cluster(product), format!("{product} {summary}"))
        .cause(cause)
        .seen(quorum.source("/v1/agent/members"), list(each))
        .fix(risk, fix)
        .explains([State::NoLeader(product)]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    fn expecting(values: [&str; 3]) -> Fixture {
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", |pool| {
            pool["Members"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .zip(values)
                .for_each(|(member, value)| member["Tags"]["expect"] = value.into());
        })
    }

    fn never_formed(fixture: Fixture) -> Fixture {
        fixture
            .edit("nomad /v1/status/leader", |leader| *leader = json!(""))
            .edit("nomad /v1/status/peers", |peers| *peers = json!([]))
    }

    #[test]
    fn tells_three_ways_of_not_forming_apart() {
        never_formed(expecting(["3", "3", "5"])).fires(&RULE, &["different numbers"]);
        never_formed(expecting(["5", "5", "5"])).fires(&RULE, &["wait for 5, and only 3"]);
        expecting(["1", "1", "1"])
            .edit("nomad /v1/status/peers", |peers| *peers = json!(["10.0.0.2:4647"]))
            .fires(&RULE, &["each elected itself"]);
    }

    #[test]
    fn the_value_no_longer_matters_once_they_have_formed() {
        expecting(["1", "3", "3"]).silent(&RULE);
    }
}
