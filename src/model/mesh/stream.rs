//! The gRPC stream over which a proxy gets its configuration from its node's Consul agent.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use super::proxy::grpc_port;
use super::{Proxy, Symptom};
use crate::facts::Seen;
use crate::model::settings::{reports_ports_after_reload, unopened_consul_ports};
use crate::parse::version::at_least;
use crate::snapshot::consul::AgentConfig;
use crate::snapshot::nomad::Complaint;

/// The address that the proxy connects to.
pub struct Target<'a> {
    pub host: &'a str,
    pub port: i64,
    /// The setting that the address comes from.
    pub chosen_by: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TlsProblem {
    PlainToTls,
    TlsToPlain,
    ClientCertificateDemanded,
    HandshakeFails,
}

impl<'a> Proxy<'a> {
    /// From 1.14, `ports.grpc` is always plain, and `ports.grpc_tls` is a port of its own.
    pub fn has_split_ports(&self) -> bool {
        at_least(self.consul_version(), [1, 14, 0])
    }

    /// Whether the proxy connects to Consul directly. Otherwise Nomad forwards a socket in the
    /// allocation.
    pub fn is_on_host(&self) -> bool {
        self.member.group().network_mode() == "host"
    }

    /// `None` if the job sets the address, or if the address is not a TCP address.
    pub fn target(&self) -> Seen<Option<Target<'a>>> {
        if self.member.overrides_grpc_address() {
            return Ok(None);
        }
        if self.is_on_host() {
            let chosen_by = "the fixed address for host networking";
            return Ok(Some(Target { host: "127.0.0.1", port: 8502, chosen_by }));
        }
        let link = self.link()?;
        Ok(match split_host_port(&link.grpc_addr) {
            Some((host, port)) => Some(Target { host, port, chosen_by: "consul.grpc_address" }),
            None if link.grpc_addr.is_empty() => {
                split_host_port(&link.addr).zip(grpc_port(self.node)).map(|((host, _), port)| {
                    Target { host, port, chosen_by: "consul.address and the attribute consul.grpc" }
                })
            }
            None => None,
        })
    }

    /// The target and the Consul agent's gRPC addresses, if the agent does not listen at the
    /// target.
    pub fn closed_target(&self) -> Seen<Option<(Target<'a>, Vec<&'a str>)>> {
        let Some(agent) = self.consul_agent().map(|agent| &agent.debug_config) else {
            return Ok(None);
        };
        let open: Vec<_> = agent
            .grpc_addrs
            .iter()
            .chain(&agent.grpc_tls_addrs)
            .map(|a| a.trim_start_matches("tcp://"))
            .collect();
        let is_closed = |target: &Target| {
            self.is_port_opened(target.port) == Some(false)
                || !open.iter().any(|address| target.is_served_by(address))
        };
        let closed = self.target()?.filter(is_closed);
        Ok(closed
            .filter(|_| !self.has_reached_consul() && !self.works_anyway())
            .map(|target| (target, open)))
    }

    /// Whether a port that the node's Consul agent reports is really open. `None` if nclu cannot
    /// tell.
    pub fn is_port_opened(&self, port: i64) -> Option<bool> {
        if !reports_ports_after_reload(self.consul_version()) {
            return Some(true);
        }
        self.cluster.consul_agent_of(self.node)?;
        Some(!unopened_consul_ports(self.cluster)?.iter().any(|&it| i64::from(it) == port))
    }

    pub fn tls_problem(&self) -> Seen<Option<TlsProblem>> {
        let logged = match self.complaint() {
            Some(Complaint::ClientCertificateDemanded) => {
                return Ok(Some(TlsProblem::ClientCertificateDemanded));
            }
            Some(Complaint::TlsFailed | Complaint::UntrustedCertificate) => {
                Some(TlsProblem::HandshakeFails)
            }
            _ if self.has_reached_consul() => return Ok(None),
            _ => None,
        };
        match self.tls_gap_in_settings() {
            Ok(gap) => Ok(gap.filter(|_| !self.works_anyway()).or(logged)),
            Err(error) => logged.map(Some).ok_or(error),
        }
    }

    /// Whether the bootstrap file tells the proxy to use TLS.
    pub fn speaks_tls(&self) -> Seen<bool> {
        let link = self.link()?;
        // Consul 1.14.0 still took this from the scheme of the HTTP API.
        Ok(match at_least(self.consul_version(), [1, 14, 1]) {
            true => !self.is_on_host() && !link.grpc_ca_file.is_empty(),
            false => link.uses_https(),
        })
    }

    /// Whether Consul has answered the proxy, even with a refusal.
    pub fn has_reached_consul(&self) -> bool {
        use Complaint::*;
        matches!(self.complaint(), Some(Denied | UnknownToken | UnsupportedEnvoy))
    }

    fn tls_gap_in_settings(&self) -> Seen<Option<TlsProblem>> {
        let Some(target) = self.target()? else { return Ok(None) };
        let agent = self.consul_agent().map(|agent| &agent.debug_config);
        Ok(match (self.expects_tls(target.port, agent)?, self.speaks_tls()?) {
            (Some(true), false) => Some(TlsProblem::PlainToTls),
            (Some(false), true) => Some(TlsProblem::TlsToPlain),
            // Envoy's bootstrap file never holds a certificate.
            (Some(true), true) if agent.is_some_and(|agent| agent.tls.grpc.verify_incoming) => {
                Some(TlsProblem::ClientCertificateDemanded)
            }
            (Some(true), true)
                if self.is_not_listening() && self.bugs(Symptom::TlsFails).next().is_some() =>
            {
                Some(TlsProblem::HandshakeFails)
            }
            _ => None,
        })
    }

    /// Whether Consul's port expects TLS. `None` if nothing is known about the port.
    fn expects_tls(&self, port: i64, agent: Option<&AgentConfig>) -> Seen<Option<bool>> {
        Ok(match agent {
            Some(agent) if agent.grpc_tls_port == Some(port) => Some(true),
            Some(agent) => {
                (agent.grpc_port == port).then_some(!self.has_split_ports() && agent.https_port > 0)
            }
            // Nomad records the gRPC port that matches the scheme that it uses for the HTTP API.
            None if grpc_port(self.node) == Some(port) => {
                let https = self.link()?.uses_https();
                (https || self.has_split_ports()).then_some(https)
            }
            None => None,
        })
    }
}

impl Target<'_> {
    /// A name or a template may stand for any address.
    fn is_served_by(&self, address: &str) -> bool {
        let host = self.host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        address.parse::<SocketAddr>().is_ok_and(|open| {
            i64::from(open.port()) == self.port
                && (open.ip().is_unspecified() || host.is_none_or(|host| host == open.ip()))
        })
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn split_host_port(address: &str) -> Option<(&str, i64)> {
    let (host, port) = address.rsplit("://").next()?.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}
