//! The servers of Nomad or Consul, in a common form.

use crate::facts::{Cluster, Seen};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::Autopilot;
use crate::snapshot::{Product, Read};

/// The servers of one region or datacenter.
pub struct Quorum<'s> {
    pub cluster: &'s Cluster<'s>,
    pub product: Product,
    pub has_leader: bool,
}

/// A server as gossip knows it.
pub struct Server<'s> {
    pub name: &'s str,
    /// The server's Raft address: its gossip address, with its RPC port.
    pub address: String,
    /// `alive`, `leaving`, `left` or `failed`.
    pub status: &'s str,
    pub version: &'s str,
    /// The server's `bootstrap_expect`.
    pub expects: Option<usize>,
}

/// Nomad's quorum, and Consul's if Consul is in use. A quorum that cannot be read is left out.
pub fn quorums<'s>(cluster: &'s Cluster) -> Vec<Quorum<'s>> {
    let of = |product, leader: Read<String>| {
        Some(Quorum { cluster, product, has_leader: !cluster.get(leader).ok()?.is_empty() })
    };
    // A Consul that never had a leader has no catalog to show which cluster it belongs to.
    let may_be_ours =
        || cluster.consul().is_ok() || cluster.already_read(consul::services("")).is_none();
    let has_consul =
        (cluster.snapshot.connection.consul_named || cluster.uses_consul()) && may_be_ours();
    [
        of(Product::Nomad, nomad::leader()),
        has_consul.then(|| of(Product::Consul, consul::leader())).flatten(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

impl<'s> Quorum<'s> {
    /// The Raft addresses of the voters.
    pub fn voters(&self) -> Seen<&'s [String]> {
        Ok(self.cluster.get(match self.product {
            Product::Nomad => nomad::peers(),
            _ => consul::peers(),
        })?)
    }

    /// Only a leader answers this request.
    pub fn autopilot(&self) -> Seen<&'s Autopilot> {
        self.cluster.get(match self.product {
            Product::Nomad => nomad::autopilot(),
            _ => consul::autopilot(),
        })
    }

    pub fn servers(&self) -> Seen<Vec<Server<'s>>> {
        let mut servers: Vec<_> = match self.product {
            Product::Nomad => {
                let (pool, region) = (self.cluster.get(nomad::members())?, self.cluster.region()?);
                let in_region = pool.members.iter().filter(|member| member.tags.region == region);
                in_region
                    .map(|member| {
                        let tags = &member.tags;
                        let name = member
                            .name
                            .strip_suffix(&format!(".{}", tags.region))
                            .unwrap_or(&member.name);
                        Server::new(
                            name,
                            [&member.addr, &tags.port],
                            &member.status,
                            &tags.build,
                            [&tags.expect, &tags.bootstrap],
                        )
                    })
                    .collect()
            }
            _ => {
                let pool = self
                    .cluster
                    .get(consul::members())?
                    .iter()
                    .filter(|member| member.tags.role == "consul");
                pool.map(|member| {
                    let tags = &member.tags;
                    let status = ["none", "alive", "leaving", "left", "failed"]
                        .get(member.status as usize)
                        .unwrap_or(&"none");
                    Server::new(
                        &member.name,
                        [&member.addr, &tags.port],
                        status,
                        &tags.build,
                        [&tags.expect, &tags.bootstrap],
                    )
                })
                .collect()
            }
        };
        servers.sort_by_key(|server| server.name);
        Ok(servers)
    }

    /// The evidence source for an endpoint that both products have.
    pub fn source(&self, path: &str) -> String {
        format!("{}{path}", self.product.description().evidence_prefix)
    }

    pub fn members_command(&self) -> Vec<&'static str> {
        match self.product {
            Product::Nomad => vec!["nomad", "server", "members"],
            _ => vec!["consul", "members"],
        }
    }
}

impl<'s> Server<'s> {
    fn new(
        name: &'s str,
        [host, port]: [&String; 2],
        status: &'s str,
        build: &'s str,
        [expect, bootstrap]: [&String; 2],
    ) -> Self {
        let address =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let version = build.split(':').next().unwrap_or(build);
        Self { name, address, status, version, expects: expect.parse().or(bootstrap.parse()).ok() }
    }

    pub fn is_alive(&self) -> bool {
        self.status == "alive"
    }
}

impl std::fmt::Display for Server<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.address)
    }
}
