//! Releases with a known bug behind a mesh symptom, from the changelogs of Nomad and Consul.

use std::fmt;

use super::Proxy;
use crate::parse::version::at_least;
use crate::snapshot::Product::{self, Consul, Nomad};
use crate::snapshot::nomad::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    NoGrpcPort,
    BootstrapFails,
    NoToken,
    UnknownToken,
    TlsFails,
    NeverListens,
}

type Release = [u64; 3];

struct KnownBug {
    product: Product,
    /// Each range runs from the first affected release up to the release that has the fix.
    releases: &'static [(Release, Release)],
    /// The first release of Consul with which the bug occurs.
    with_consul: Release,
    symptoms: &'static [Symptom],
    /// The bug's number in the product's changelog.
    number: u32,
    what: &'static str,
}

const ANY: Release = [0, 0, 0];

const KNOWN_BUGS: &[KnownBug] = &[
    KnownBug {
        product: Consul,
        releases: &[([1, 10, 0], [1, 10, 2])],
        with_consul: ANY,
        symptoms: &[Symptom::NoToken, Symptom::NeverListens],
        number: 10824,
        what: "does not use the agent's default token for a proxy, so Envoy gets no listeners",
    },
    KnownBug {
        product: Consul,
        releases: &[([1, 10, 0], [1, 10, 3])],
        with_consul: ANY,
        symptoms: &[Symptom::NeverListens],
        number: 10987,
        what: "can stop sending Envoy its configuration",
    },
    KnownBug {
        product: Consul,
        releases: &[([1, 14, 0], [1, 14, 1])],
        with_consul: ANY,
        symptoms: &[Symptom::TlsFails],
        number: 15466,
        what: "enables TLS for gRPC whenever the HTTP API has TLS",
    },
    KnownBug {
        product: Consul,
        releases: &[([1, 14, 1], [1, 14, 4])],
        with_consul: ANY,
        symptoms: &[Symptom::TlsFails],
        number: 15913,
        what: "cannot set up TLS over the socket that Nomad gives a sidecar",
    },
    KnownBug {
        product: Nomad,
        releases: &[([1, 3, 0], [1, 3, 8]), ([1, 4, 0], [1, 4, 3])],
        with_consul: [1, 14, 0],
        symptoms: &[Symptom::NoGrpcPort],
        number: 15309,
        what: "does not detect Consul's ports.grpc_tls",
    },
    KnownBug {
        product: Nomad,
        releases: &[([1, 3, 0], [1, 3, 10]), ([1, 4, 0], [1, 4, 5])],
        with_consul: [1, 14, 0],
        symptoms: &[Symptom::TlsFails],
        number: 15701,
        what: "has no consul.grpc_ca_file",
    },
    KnownBug {
        product: Nomad,
        releases: &[([1, 7, 0], [1, 7, 10]), ([1, 8, 0], [1, 8, 2])],
        with_consul: ANY,
        symptoms: &[Symptom::BootstrapFails],
        number: 23381,
        what: "does not wait for the token and the service to reach the local Consul agent",
    },
    KnownBug {
        product: Nomad,
        releases: &[([1, 10, 0], [1, 10, 9]), ([1, 11, 0], [1, 11, 3])],
        with_consul: ANY,
        symptoms: &[Symptom::UnknownToken],
        number: 27574,
        what: "can give Envoy the node's token, which Consul refuses with \"ACL not found\"",
    },
];

/// A known bug in a release that a node runs.
pub struct Bug<'a> {
    known: &'static KnownBug,
    release: &'a str,
    fixed_in: Release,
}

impl<'a> Bug<'a> {
    pub fn on(node: &'a Node, symptom: Symptom) -> impl Iterator<Item = Self> {
        let release = |product: Product| {
            node.attribute(&format!("{}.version", product.program())).unwrap_or_default()
        };
        KNOWN_BUGS.iter().filter(move |known| known.symptoms.contains(&symptom)).filter_map(
            move |known| {
                let installed = release(known.product);
                let (_, fixed_in) = *known.releases.iter().find(|(first, fixed)| {
                    at_least(installed, *first) && !at_least(installed, *fixed)
                })?;
                at_least(release(Consul), known.with_consul).then_some(Self {
                    known,
                    release: installed,
                    fixed_in,
                })
            },
        )
    }

    /// The changelog entry for the bug.
    pub fn source(&self) -> String {
        format!("{}'s changelog, GH-{}", self.known.product, self.known.number)
    }
}

impl<'a> Proxy<'a> {
    pub fn bugs(&self, symptom: Symptom) -> impl Iterator<Item = Bug<'a>> + use<'a> {
        Bug::on(self.node, symptom)
    }
}

impl fmt::Display for Bug<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (KnownBug { product, what, .. }, [major, minor, patch]) = (self.known, self.fixed_in);
        write!(f, "{product} {} {what}. The bug is fixed in {major}.{minor}.{patch}", self.release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(nomad: &str, consul: &str, symptom: Symptom) -> Vec<u32> {
        let attributes = [("nomad.version", nomad), ("consul.version", consul)];
        let node = Node {
            attributes: attributes.map(|(k, v)| (k.into(), v.into())).into(),
            ..Node::default()
        };
        Bug::on(&node, symptom).map(|bug| bug.known.number).collect()
    }

    #[test]
    fn a_bug_is_cited_only_when_release_and_symptom_both_match() {
        assert_eq!(numbers("1.6.3", "1.10.1", Symptom::NeverListens), [10824, 10987]);
        assert!(numbers("1.6.3", "1.10.3", Symptom::NeverListens).is_empty());
        assert!(numbers("1.6.3", "1.10.1", Symptom::TlsFails).is_empty());
    }

    #[test]
    fn a_backported_fix_and_an_older_consul_are_not_affected() {
        assert_eq!(numbers("1.4.2", "1.14.0", Symptom::NoGrpcPort), [15309]);
        assert!(numbers("1.3.8", "1.14.0", Symptom::NoGrpcPort).is_empty());
        assert!(numbers("1.4.2", "1.13.3", Symptom::NoGrpcPort).is_empty());
    }
}
