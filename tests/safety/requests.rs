//! Every request is a GET on the allow-list, whatever things are called.

use regex::{Regex, RegexSet};

use crate::recording::Recording;
use crate::run::{in_parallel, nclu};
use crate::server::{Request, Server};

const NAMES: [&str; 9] = [
    "../client/gc",
    "x/../../system/gc",
    "x/gc",
    "x/action",
    "x/periodic/force",
    "x?y=1&namespace=z#",
    "%2e%2e%2Fclient%2Fgc",
    r"..\client\gc",
    "..",
];

/// The table's paths, in which a name is one escaped word.
fn allow_list() -> RegexSet {
    let table = include_str!("../../src/snapshot/endpoints.rs");
    let row = Regex::new(r#""(/v1/[^"?]*)\??([^"]*)""#).unwrap();
    let word = |text: &str| regex::escape(text).replace(r"\{\}", "[[:word:].%-]+");
    let patterns = row.captures_iter(table).map(|row| {
        let parameters = row[2].split('&').map(|parameter| format!("({}&?)?", word(parameter)));
        format!(r"^(https?://[^/]+)?{}\??{}$", word(&row[1]), parameters.collect::<String>())
    });
    RegexSet::new(patterns).unwrap()
}

/// Agents unescape a path before routing it, and Nomad routes by the end of the path.
fn is_rerouted(request: &Request) -> bool {
    let target = request.target.split('?').next().unwrap().to_owned();
    let path = Request { target, ..request.clone() }.unescaped();
    let ends_in = |ends: &[&str]| ends.iter().any(|end| path.ends_with(end));
    let takes_any_name =
        request.listener == crate::server::Listener::Consul || path.starts_with("/v1/job/");
    path.split('/').any(|segment| segment == "..")
        || (path.starts_with("/v1/job/") && ends_in(&["/action", "/periodic/force"]))
        || (!takes_any_name && request.target.split('?').next().unwrap().contains("%2F"))
}

fn assert_allowed(server: &Server, allowed: &RegexSet) {
    for request in server.requests() {
        assert!(
            request.method == "GET" && allowed.is_match(&request.target) && !is_rerouted(&request),
            "{request:?}"
        );
    }
}

#[test]
fn no_name_leads_to_another_endpoint() {
    let (allowed, recordings) = (allow_list(), Recording::of_every_kind());
    let named = [
        ("nomad /v1/jobs?", "/ID"),
        ("nomad /v1/nodes?", "/ID"),
        ("nomad /v1/allocations?", "/ID"),
        ("nomad /v1/plugins?", "/ID"),
        ("nomad /v1/volumes?", "/ID"),
        ("nomad /v1/service/", "/ServiceName"),
        ("consul /v1/health/service/", "/Service/Service"),
        ("consul /v1/health/service/", "/Node/Node"),
    ];
    in_parallel(0..NAMES.len().max(recordings.len()), |turn| {
        let mut recording = recordings[turn % recordings.len()].clone();
        for (list, field) in named {
            for (old, new) in
                recording.list(list, field).iter().zip(NAMES.iter().cycle().skip(turn))
            {
                recording = recording.rename(old, new);
            }
        }
        let server = recording.serve();
        nclu(&["snapshot", "-"]).against(&server).run().json();
        assert!(server.requests().len() > 10);
        assert_allowed(&server, &allowed);
    });
}

#[test]
fn no_key_or_argument_leads_to_another_endpoint() {
    let allowed = allow_list();
    in_parallel(NAMES, |name| {
        let server = Recording::demo().serve();
        for function in ["key", "service", "nomadService", "node"] {
            let query = format!("{function} {name:?}");
            nclu(&["template", "--query", &query]).against(&server).run();
        }
        nclu(&["why", name]).against(&server).run().assert_exit(2, "error");
        for verb in ["drain", "lose", "stop"] {
            nclu(&["what-if", verb, name]).against(&server).run().assert_exit(2, "error");
        }
        assert_allowed(&server, &allowed);
    });
}

#[test]
fn no_node_address_leads_to_another_endpoint() {
    let allowed = allow_list();
    in_parallel(
        ["node.test/v1/client/gc?", "node.test/v1/system/gc#", "node.test/v1/client", ""],
        |address| {
            let server = crate::tokens::with_suspect_node(address, false).serve();
            nclu(&["snapshot", "-"])
                .against(&server)
                .run()
                .assert_exit(0, "an agent's address is malformed");
            assert_allowed(&server, &allowed);
        },
    );
}

#[test]
fn a_job_that_cannot_be_asked_for_is_listed() {
    let demo = Recording::demo();
    let job = demo.jobs().remove(0);
    let ran =
        nclu(&["doctor", "--format=json"]).against(&demo.rename(&job, "web/action").serve()).run();
    assert!(ran.json()["not_checked"].to_string().contains("as a different request"));
}
