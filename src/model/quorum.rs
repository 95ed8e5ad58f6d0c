//! The servers of Nomad or Consul, in a common form.

use crate::facts::{Cluster, Seen};
use crate::parse::version::at_least;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Autopilot, AutopilotConfig, RaftStats};
use crate::snapshot::{Product, Read};
use crate::text::prose::socket;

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
    /// A read replica does not vote, and in an Enterprise release a standby may not.
    pub may_not_vote: bool,
}

/// Any agent in the gossip pool: a Nomad server of any region, or a Consul agent.
pub struct Member<'s> {
    /// Without the region.
    pub name: &'s str,
    pub ip: &'s str,
    pub status: &'s str,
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

/// The Consul agent that nclu talks to, if its cluster is the one to check.
pub fn consul_agent<'s>(cluster: &'s Cluster) -> Option<&'s crate::snapshot::consul::Agent> {
    quorums(cluster)
        .iter()
        .find(|quorum| quorum.product == Product::Consul && quorum.has_leader)?;
    cluster.get(consul::agent()).ok()
}

impl<'s> Quorum<'s> {
    /// The Raft addresses of the servers, including those that do not vote.
    pub fn peers(&self) -> Seen<&'s [String]> {
        Ok(self.cluster.get(match self.product {
            Product::Nomad => nomad::peers(),
            _ => consul::peers(),
        })?)
    }

    /// The Raft addresses of the voters, if nclu talks to one of these servers. Unlike autopilot,
    /// the server knows them without a leader.
    pub fn voters(&self) -> Option<Vec<&'s String>> {
        let (stats, peers) = (self.own_raft_stats()?, self.peers().ok()?);
        let votes = peers.iter().map(|peer| Some(stats.is_voter(peer)?.then_some(peer)));
        Some(votes.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// `None` unless the agent that nclu talks to is a server that lets nclu read its state.
    pub fn own_raft_stats(&self) -> Option<&'s RaftStats> {
        match self.product {
            Product::Nomad => self.cluster.agent().ok()?.stats.raft.as_ref(),
            _ => self.cluster.get(consul::agent()).ok()?.stats.raft.as_ref(),
        }
    }

    /// The server that nclu talks to.
    pub fn own_server(&self) -> Option<Server<'s>> {
        self.own_raft_stats()?;
        let name = match self.product {
            Product::Nomad => without_region(&self.cluster.agent().ok()?.member),
            _ => &self.cluster.get(consul::agent()).ok()?.config.node_name,
        };
        self.servers().ok()?.into_iter().find(|server| server.name == name)
    }

    /// If the server that nclu talks to knows no leader: another server that knows one, and the
    /// leader's address. This connects to the other servers, at the same HTTP port.
    pub fn leader_of_others(&self) -> Option<(Server<'s>, &'s str)> {
        const MAX_SERVERS_ASKED: usize = 4;
        let own = (!self.has_leader).then(|| self.own_server())??;
        let (read, has_tls, port): (fn() -> Read<String>, _, _) = match self.product {
            Product::Nomad => {
                let config = &self.cluster.agent().ok()?.config;
                let (_, port) = config.advertise_addrs.http.rsplit_once(':')?;
                (nomad::leader, config.tls.http, port.parse().ok()?)
            }
            _ => match &self.cluster.get(consul::agent()).ok()?.debug_config {
                config if config.https_port > 0 => (consul::leader, true, config.https_port),
                config => (consul::leader, false, config.http_port),
            },
        };
        let scheme = if has_tls { "https" } else { "http" };
        let ask = |server: Server<'s>| {
            let ip = server.address.parse::<std::net::SocketAddr>().ok()?.ip();
            let url = format!("{scheme}://{}", socket(&ip.to_string(), port));
            // The server's loopback address is not nclu's, if nclu runs on another machine.
            let read = (!ip.is_loopback()).then(|| read().at(Some(&url)))?;
            let leader = self.cluster.without_gaps(|| self.cluster.get(read))?;
            (!leader.is_empty() && *leader != own.address).then_some((server, leader.as_str()))
        };
        // A server that is not a peer yet belongs to no cluster that it could be cut off from.
        let peers = self.peers().ok()?;
        let others = self.servers().ok()?.into_iter();
        let others = others.filter(|it| it.name != own.name && peers.contains(&it.address));
        // All are asked before one is chosen, so that the requests go out together.
        Vec::from_iter(others.take(MAX_SERVERS_ASKED).filter_map(ask)).into_iter().next()
    }

    pub fn autopilot_config(&self) -> Seen<&'s AutopilotConfig> {
        self.cluster.get(match self.product {
            Product::Nomad => nomad::autopilot_config(),
            _ => consul::autopilot_config(),
        })
    }

    /// Like `autopilot`, but read after a pause of several seconds.
    pub fn autopilot_later(&self) -> Seen<&'s Autopilot> {
        self.cluster.get(self.later_read())
    }

    pub fn has_read_autopilot_later(&self) -> bool {
        self.cluster.already_read(self.later_read()).is_some()
    }

    fn later_read(&self) -> Read<Autopilot> {
        match self.product {
            Product::Nomad => nomad::autopilot_later(),
            _ => consul::autopilot_later(),
        }
    }

    pub fn members(&self) -> Seen<Vec<Member<'s>>> {
        Ok(match self.product {
            Product::Nomad => {
                let pool = self.cluster.get(nomad::members())?.members.iter();
                pool.map(|it| Member { name: without_region(it), ip: &it.addr, status: &it.status })
                    .collect()
            }
            _ => {
                let pool = self.cluster.get(consul::members())?.iter();
                pool.map(|it| Member { name: &it.name, ip: &it.addr, status: status(it.status) })
                    .collect()
            }
        })
    }

    /// What to add to the advice to start these servers again.
    pub fn rejoin_advice(&self, servers: &[Server]) -> &'static str {
        let may_refuse = |it: &Server| !it.is_alive() && at_least(it.version, [1, 15, 3]);
        match self.product == Product::Consul && servers.iter().any(may_refuse) {
            true => {
                ". A Consul server that was off for longer than server_rejoin_age_max (7 days by \
                 default) refuses to start until you raise that setting"
            }
            false => "",
        }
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
                        Server::new(
                            without_region(member),
                            [&member.addr, &tags.port],
                            &member.status,
                            &tags.build,
                            [&tags.expect, &tags.bootstrap],
                            tags.nonvoter.is_some(),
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
                    Server::new(
                        &member.name,
                        [&member.addr, &tags.port],
                        status(member.status),
                        &tags.build,
                        [&tags.expect, &tags.bootstrap],
                        tags.nonvoter.is_some(),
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

pub fn without_region(member: &crate::snapshot::nomad::Member) -> &str {
    member.name.strip_suffix(&format!(".{}", member.tags.region)).unwrap_or(&member.name)
}

/// Consul gives a member's status as a number.
fn status(number: i64) -> &'static str {
    ["none", "alive", "leaving", "left", "failed"].get(number as usize).unwrap_or(&"none")
}

impl<'s> Server<'s> {
    fn new(
        name: &'s str,
        [host, port]: [&String; 2],
        status: &'s str,
        build: &'s str,
        [expect, bootstrap]: [&String; 2],
        is_replica: bool,
    ) -> Self {
        let address =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let version = build.split(':').next().unwrap_or(build);
        let expects = expect.parse().or(bootstrap.parse()).ok();
        let may_not_vote = is_replica || version.contains("+ent");
        Self { name, address, status, version, expects, may_not_vote }
    }

    pub fn ip(&self) -> &str {
        self.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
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
