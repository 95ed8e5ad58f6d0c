//! A token reaches its own product, and an agent that the cluster names only if that is safe.

use serde_json::json;

use crate::recording::Recording;
use crate::run::{Nclu, in_parallel, nclu};
use crate::server::{Listener, Response, Server};

const CA: &str = "tests/safety/tls/ca.pem";

/// The demo, with another address for the node whose own agent nclu queries.
pub fn with_suspect_node(address: &str, tls: bool) -> Recording {
    Recording::demo().edit("nomad /v1/node/", |node| {
        if node.get("HTTPAddr").is_some() {
            (node["HTTPAddr"], node["TLSEnabled"]) = (json!(address), json!(tls));
        }
    })
}

fn snapshot(server: &Server) -> Nclu {
    nclu(&["snapshot", "-"])
        .against(server)
        .env("NOMAD_TOKEN", "nomads-token")
        .env("CONSUL_HTTP_TOKEN", "consuls-token")
        .env("NOMAD_HTTP_AUTH", "ops:password")
}

#[test]
fn each_token_goes_to_its_own_product_only() {
    let server = Recording::demo().serve();
    snapshot(&server).run();
    assert!(server.requests().iter().any(|request| request.listener == Listener::Consul));
    for request in server.requests() {
        let sent = [
            "x-nomad-token: nomads-token",
            "authorization: Basic",
            "x-consul-token: consuls-token",
        ];
        let [nomad, consul] =
            [Listener::Nomad, Listener::Consul].map(|listener| request.listener == listener);
        assert_eq!(
            sent.map(|header| request.headers.contains(header)),
            [nomad, nomad, consul],
            "{request:?}"
        );
    }
}

#[test]
fn no_token_follows_a_redirect() {
    let elsewhere = Recording::demo().serve();
    let url = elsewhere.url(Listener::Nomad);
    let server =
        Server::start(move |request| Response::Redirect(format!("{url}{}", request.target)));
    snapshot(&server).run().assert_exit(3, "redirected the request");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_agent_on_a_node_gets_the_token_over_tls_with_the_clusters_ca_or_by_a_flag() {
    let cases: [(bool, &[&str], bool); 6] = [
        (false, &[], false),
        (false, &["--nomad-ca-cert", CA], false),
        (false, &["--trust-agents"], true),
        (true, &["--nomad-ca-cert", CA], true),
        (true, &["--nomad-ca-cert", CA, "--nomad-skip-verify"], false),
        // The system trusts the CA here, as it would a public one.
        (true, &[], false),
    ];
    in_parallel(cases, |(tls, flags, gets_token)| {
        let server = with_suspect_node("node.test:4646", tls).serve();
        snapshot(&server).args(flags).env("SSL_CERT_FILE", CA).run();
        let requests = server.requests();
        let asked = requests.iter().find(|request| request.target.contains("node.test")).unwrap();
        let got =
            ["nomads-token", "Basic", "consuls-token"].map(|secret| asked.headers.contains(secret));
        assert_eq!(got, [gets_token, gets_token, false], "{tls} {flags:?}");
    });
}

#[test]
fn nothing_is_sent_to_a_certificate_that_does_not_verify() {
    let cases: [(&[&str], i32, &str); 3] = [
        (&["--nomad-tls-server-name=client.global.nomad"], 3, "from an unknown CA"),
        (&["--nomad-ca-cert", CA], 3, "for another name"),
        (&["--nomad-ca-cert", CA, "--nomad-tls-server-name=client.global.nomad"], 0, "saved"),
    ];
    in_parallel(cases, |(flags, code, words)| {
        let server = Recording::demo().serve();
        let address = server.url(Listener::Nomad).replace("http", "https");
        let ran = snapshot(&server).env("NOMAD_ADDR", &address).args(flags).run();
        assert!(ran.stderr.contains(words), "{}", ran.stderr);
        assert_eq!(
            server.requests().iter().any(|request| request.listener == Listener::Nomad),
            code == 0
        );
    });
}
