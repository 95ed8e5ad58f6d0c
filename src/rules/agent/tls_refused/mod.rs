mod link;
mod rpc;
#[cfg(test)]
mod tests;

use super::for_each_suspect;
use crate::model::agent::{connected_suspect, evidence};
use crate::parse::error::Error;
use crate::rules::prelude::*;
use crate::snapshot::{FailureKind, Product};

pub const RULE: Rule = Rule {
    id: "agent-tls-refused",
    title: "TLS fails between an agent and its servers, or between Nomad and Consul or Vault",
    fault: "The caller does not trust the CA of the certificate that it gets, or wants a name that \
        the certificate does not have. Or the server refuses the caller's own certificate, or \
        only one side uses TLS. A Nomad agent wants `server.REGION.nomad`, and a Consul agent \
        wants `server.DATACENTER.DOMAIN`. From Consul and Vault, Nomad wants the host in their \
        `address`.",
    not_a_fault: "An error that the agent has got over. A stranger's failed handshake.",
    fix: "Change the setting that the finding shows, or issue the certificate again.",
    check: |cluster| {
        let elsewhere = for_each::cluster(cluster, |cluster| {
            Ok(Product::AGENTS
                .into_iter()
                .flat_map(|it| check_remote(cluster, it))
                .collect::<Vec<_>>())
        })?;
        let links = for_each_suspect(cluster, link::check);
        Ok([for_each_suspect(cluster, rpc::check), links, elsewhere].concat())
    },
};

/// The x509 error with which the agent that nclu talks to fails a request for its servers.
fn error_in_reply(cluster: &Cluster, product: Product) -> Option<Error> {
    let leader = || if product == Product::Nomad { nomad::leader() } else { consul::leader() };
    evidence(cluster, leader).err().filter(|it| it.failure().kind == FailureKind::Failed)?;
    // Of the requests that wait for one connection, only the first gets the connection's error.
    let errors = cluster.failed_replies(product).map(|failure| Error::parse(&failure.reason));
    errors.filter(|error| error.x509_reason().is_some()).min_by_key(Error::x509_reason)
}

fn check_remote(cluster: &Cluster, product: Product) -> Option<Fault> {
    let connection = &cluster.snapshot.connection;
    let url = match product {
        Product::Nomad => &connection.nomad,
        _ if connection.consul_named || cluster.uses_consul() => &connection.consul,
        _ => return None,
    };
    let error = error_in_reply(cluster, product)?;
    if connected_suspect(cluster, product).is_some() {
        return None;
    }
    let summary = format!("the {product} agent at {url} refuses the certificate of its servers");
    let fault = Fault::error(Subject::new(Kind::Server, url).part(product.program()), summary)
        .also([Subject::cluster(product)])
        .cause(format!("the agent's check of the certificate fails with {error}"))
        .seen(format!("{}/v1/status/leader", product.description().evidence_prefix), &error)
        .explains([State::CertificateRefused(product)]);
    Some(fault.look_on(&format!("the host of {url}"), ""))
}
