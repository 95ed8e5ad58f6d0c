use itertools::Itertools;

use crate::model::quorum::{Quorum, quorums};
use crate::parse::version::{Version, at_least};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "version-skew",
    title: "Agents run incompatible versions",
    fault: "Servers refuse a feature until all servers support it. A client that is newer than its \
        servers is not supported. Servers that are one supported upgrade apart are a note. That \
        is one release series for Nomad, and two series or one LTS release for Consul. A \
        version that is older than nclu supports is also a note.",
    not_a_fault: "Clients that are older than the servers.",
    fix: "Finish the upgrade, starting with the servers. Remove dead members with `force-leave`.",
    check: |cluster| for_each::cluster(cluster, |cluster| for_each::of(quorums(cluster), check)),
};

fn series(version: &str) -> Option<[u64; 2]> {
    Version::parse(version)
        .map(|version| version.first_three())
        .map(|[major, minor, _]| [major, minor])
}

/// Whether one supported upgrade leads from the older release series to the newer series.
fn is_one_upgrade(product: Product, older: [u64; 2], newer: [u64; 2]) -> bool {
    const CONSUL_LTS: [[u64; 2]; 3] = [[1, 15], [1, 18], [1, 21]];
    let (last_of_version_1, longest_step) = match product {
        Product::Nomad => (11, 1),
        Product::Consul if CONSUL_LTS.contains(&older) && CONSUL_LTS.contains(&newer) => (22, 3),
        _ => (22, 2),
    };
    let step = match (older, newer) {
        ([1, from], [2, to]) => to.saturating_add(last_of_version_1 + 1).saturating_sub(from),
        ([major, from], [same, to]) if major == same => to - from,
        // The last series of other major versions is not known.
        _ => return true,
    };
    step <= longest_step
}

fn check(quorum: Quorum) -> Seen<Vec<Fault>> {
    let product = quorum.product;
    let servers = quorum.servers()?.into_iter().filter(|server| server.status != "left");
    let servers = servers
        .filter_map(|server| Some((series(server.version)?, server)))
        .sorted_by_key(|(series, _)| *series)
        .collect_vec();
    let (Some((low, oldest)), Some((high, newest))) = (servers.first(), servers.last()) else {
        return Ok(Vec::new());
    };
    let server_fault = |severity, part: &str, summary: String| {
        Fault::new(severity, Subject::new(Kind::Server, product.program()).part(part), summary)
            .seen(
                quorum.source("/v1/agent/members"),
                list(
                    servers
                        .iter()
                        .map(|(_, server)| format!("{} runs {}", server.name, server.version)),
                ),
            )
    };
    let mut faults = Vec::new();
    if low != high {
        let is_far_apart = !is_one_upgrade(product, *low, *high);
        let summary = format!(
            "{product}'s servers run versions from {} to {}",
            oldest.version, newest.version
        );
        let fault = server_fault(
            if is_far_apart { Severity::Warning } else { Severity::Note },
            "mixed",
            summary,
        )
        .cause(format!(
            "the servers refuse features of the newer version while {} is a member",
            oldest.name
        ));
        faults.push(fault.fix(
            Risk::MayInterrupt,
            "finish the upgrade, and use force-leave to remove servers that no longer exist",
        ));
    }
    let oldest_supported = match product {
        Product::Nomad => [1, 3, 0],
        _ => [1, 7, 0],
    };
    if !at_least(oldest.version, oldest_supported) {
        let fault = server_fault(
            Severity::Note,
            "old",
            format!("{product} {} is older than nclu supports", oldest.version),
        )
        .cause(format!(
            "nclu supports {}.{} and later, so this report may be incomplete or wrong",
            oldest_supported[0], oldest_supported[1]
        ));
        faults.push(
            fault.fix(
                Risk::MayInterrupt,
                format!("upgrade {product}, one release series at a time"),
            ),
        );
    }
    let nodes = if product == Product::Nomad { quorum.cluster.nodes()? } else { &[] };
    let newer_nodes =
        nodes.iter().filter(|node| node.is_ready() && series(&node.version) > Some(*high));
    faults.extend(newer_nodes.map(|node| {
        Fault::warning(
            node,
            format!(
                "node {} runs Nomad {}, which is newer than the servers",
                node.name, node.version
            ),
        )
        .merge((), "nodes {names} run a newer Nomad than the servers")
        .cause(format!(
            "the servers run {}, and a newer client may make calls that the servers do not support",
            newest.version
        ))
        .seen(nomad::nodes(), format!("{} has Version {}", node.name, node.version))
        .fix(Risk::MayInterrupt, "upgrade the servers")
    }));
    Ok(faults)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn one_server_at(version: &str) -> Fixture {
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", |pool| {
            pool["Members"][0]["Tags"]["build"] = version.into()
        })
    }

    fn clients_at(version: &str) -> Fixture {
        Fixture::recorded("raft-1")
            .edit_each("nomad /v1/nodes", |node| node["Version"] = version.into())
    }

    #[test]
    fn an_upgrade_is_a_note_and_a_server_left_far_behind_is_a_warning() {
        assert_eq!(
            one_server_at("1.10.5").fires(&RULE, &["1.10.5 to 1.11.3"]).severity,
            Severity::Note
        );
        assert_eq!(one_server_at("1.6.3").fires(&RULE, &[]).severity, Severity::Warning);
    }

    #[test]
    fn clients_may_be_older_but_not_newer() {
        clients_at("2.0.1").fires(&RULE, &["worker-1", "newer than the servers"]);
        clients_at("1.6.3").silent(&RULE);
        clients_at("1.11.9").silent(&RULE);
    }

    #[test]
    fn an_upgrade_step_depends_on_the_product_and_continues_into_version_2() {
        for (product, older, supported, too_far) in [
            (Product::Nomad, [1, 11], [2, 0], [2, 1]),
            (Product::Nomad, [1, 5], [1, 6], [2, 0]),
            (Product::Consul, [1, 16], [1, 18], [1, 19]),
            (Product::Consul, [1, 15], [1, 18], [2, 0]),
            (Product::Consul, [1, 21], [2, 0], [2, 1]),
        ] {
            assert!(is_one_upgrade(product, older, supported), "{older:?}");
            assert!(!is_one_upgrade(product, older, too_far), "{older:?}");
        }
    }
}
