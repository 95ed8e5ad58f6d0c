use itertools::Itertools;
use serde_json::json;

use crate::finding::Table;
use crate::rules::connect::FAMILY;
use crate::rules::connect::testing::*;
use crate::rules::testing::Fixture;
use crate::snapshot::endpoints::consul;

fn tables(fixture: &Fixture) -> Vec<Table> {
    fixture.ask(|cluster| {
        let faults = FAMILY.rules.iter().flat_map(|rule| rule.run(cluster)).collect_vec();
        super::view(cluster, &faults).tables
    })
}

/// The hops that are in this state, in all tables.
fn hops(fixture: &Fixture, state: &str) -> Vec<String> {
    let rows = tables(fixture).into_iter().flat_map(|table| table.rows);
    rows.filter(|row| row["state"] == state).map(|row| row["hop"].clone()).collect()
}

#[test]
fn a_working_path_is_good_throughout() {
    for working in [working_mesh(), guarded_mesh(), settled("gateway-routes-to-itself-2")] {
        assert!(hops(&working, "good").len() >= 6);
        assert_eq!([hops(&working, "broken"), hops(&working, "not seen")].concat(), [""; 0]);
    }
}

#[test]
fn each_fault_breaks_its_own_hop() {
    let cases: [(_, &[_]); 8] = [
        ("connect-token-missing-1", &["Nomad client", "token", "sidecar"]),
        ("connect-grpc-disabled-1", &["gRPC port"]),
        ("connect-proxy-start-3", &["token"]),
        ("connect-proxy-start-4", &["gRPC TLS", "sidecar"]),
        ("mesh-1", &["destination"]),
        ("mesh-3", &["intention"]),
        ("mesh-7", &["application"]),
        ("gateway-routes-to-itself-1", &["destination"]),
    ];
    for (recording, broken) in cases {
        assert_eq!(hops(&settled(recording), "broken"), broken, "{recording}");
    }
}

#[test]
fn what_is_out_of_reach_is_not_seen() {
    assert_eq!(hops(&settled("connect-token-missing-2"), "not seen"), ["Nomad client"]);
    let hidden = working_mesh().deny(consul::intentions("payments-api", ""));
    assert_eq!(hops(&hidden, "not seen"), ["intention"]);
}

#[test]
fn an_intention_applies_even_if_the_destination_is_down() {
    let down = |action: &str| {
        let all = json!({"SourceName": "*", "DestinationName": "*", "Action": action});
        working_mesh()
            .answer(consul::mesh_instances("payments-api", ""), json!([]))
            .answer(consul::intentions("payments-api", ""), json!({"payments-api": [all]}))
    };
    assert_eq!(hops(&down("deny"), "broken"), ["intention", "destination"]);
    assert_eq!(hops(&down("allow"), "broken"), ["destination"]);
}

#[test]
fn traefik_is_a_hop_of_a_service_with_its_tags() {
    let tagged =
        |tags: &[&str]| working_mesh().service("payments", |service| service["Tags"] = json!(tags));
    assert_eq!(hops(&tagged(&["traefik.enable=true"]), "broken"), ["Traefik"]);
    assert!(
        hops(&tagged(&["traefik.consulcatalog.connect=true"]), "good").contains(&"Traefik".into())
    );
}

#[test]
fn a_large_mesh_is_an_overview_and_the_paths_with_faults() {
    let large = settled("mesh-1").edit_group("payments", |group| {
        group["Services"] = json!(vec![group["Services"][0].clone(); 9]);
    });
    let [overview, path] = &tables(&large)[..] else { panic!("not two tables") };
    assert_eq!(overview.rows[9]["problems"], "upstream-not-in-mesh");
    assert!(path.title.contains("storefront-web"));
}
