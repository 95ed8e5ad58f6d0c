//! What a Consul agent reports about itself and its gossip pool.

use serde::Deserialize;

use crate::snapshot::Answer;
use crate::snapshot::host::Reported;

kept! {
    pub struct Agent {
        pub config: AgentIdentity,
        pub debug_config: AgentConfig,
        pub stats: AgentStats,
        /// Derived by nclu from the whole response.
        pub settings: Option<Reported>,
    }

    pub struct AgentIdentity {
        pub datacenter: String,
        pub node_name: String,
        #[serde(rename = "NodeID")]
        pub node_id: String,
        /// Only in Consul Enterprise.
        pub partition: Option<String>,
        pub server: bool,
        pub version: String,
    }

    pub struct AgentConfig {
        #[serde(rename = "ACLsEnabled")]
        pub acls_enabled: bool,
        /// Later releases have this setting under `acl_resolver`.
        #[serde(rename = "ACLDefaultPolicy")]
        pub acl_default_policy: String,
        #[serde(rename = "ACLResolverSettings")]
        pub acl_resolver: AclResolver,
        #[serde(rename = "AdvertiseAddrLAN")]
        pub advertise_addr: String,
        pub data_dir: String,
        pub primary_datacenter: Option<String>,
        /// Only the value on the servers has an effect.
        pub connect_enabled: Option<bool>,
        /// From 1.13.
        pub peering_enabled: Option<bool>,
        pub disable_coordinates: Option<bool>,
        /// Without a limit, this is negative or huge.
        #[serde(rename = "RPCRateLimit")]
        pub rpc_rate: Option<f64>,
        #[serde(rename = "HTTPPort")]
        pub http_port: i64,
        #[serde(rename = "HTTPSPort")]
        pub https_port: i64,
        #[serde(rename = "GRPCPort")]
        pub grpc_port: i64,
        /// From 1.14.
        #[serde(rename = "GRPCTLSPort")]
        pub grpc_tls_port: Option<i64>,
        #[serde(rename = "GRPCAddrs")]
        pub grpc_addrs: Vec<String>,
        #[serde(rename = "GRPCTLSAddrs")]
        pub grpc_tls_addrs: Vec<String>,
        #[serde(rename = "DNSPort")]
        pub dns_port: i64,
        #[serde(rename = "DNSAddrs")]
        pub dns_addrs: Vec<String>,
        #[serde(rename = "DNSDomain")]
        pub dns_domain: String,
        #[serde(rename = "DNSOnlyPassing")]
        pub dns_only_passing: bool,
        /// Later releases have these two under `tls`.
        pub cert_file: String,
        pub verify_incoming: bool,
        #[serde(rename = "VerifyIncomingHTTPS")]
        pub verify_incoming_https: Option<bool>,
        #[serde(rename = "TLS")]
        pub tls: TlsConfig,
    }

    pub struct AclResolver {
        #[serde(rename = "ACLDefaultPolicy")]
        pub default_policy: String,
    }

    pub struct TlsConfig {
        #[serde(rename = "GRPC")]
        pub grpc: TlsListener,
        #[serde(rename = "HTTPS")]
        pub https: TlsListener,
    }

    pub struct TlsListener {
        pub cert_file: String,
        pub verify_incoming: bool,
    }

    pub struct AgentStats {
        #[serde(rename = "serf_lan")]
        pub gossip: GossipStats,
        #[serde(rename = "consul")]
        pub consul: ConsulStats,
        #[serde(rename = "raft")]
        pub raft: Option<crate::snapshot::nomad::RaftStats>,
    }

    pub struct GossipStats {
        #[serde(rename = "members")]
        pub members: String,
        #[serde(rename = "left")]
        pub left: String,
        #[serde(rename = "failed")]
        pub failed: String,
        #[serde(rename = "encrypted")]
        pub encrypted: Option<String>,
        /// Starts at 1. Each new leader, and each `consul event`, adds 1.
        #[serde(rename = "event_time")]
        pub event_time: Option<String>,
    }

    pub struct ConsulStats {
        /// Only on a client.
        #[serde(rename = "known_servers")]
        pub known_servers: Option<String>,
    }

    pub struct Member {
        pub name: String,
        pub addr: String,
        pub port: Option<u16>,
        /// 1 alive, 2 leaving, 3 left, 4 failed.
        pub status: i64,
        pub tags: MemberTags,
    }

    pub struct Coordinate {
        pub node: String,
        pub coord: Option<Position>,
    }

    pub struct Position {
        /// How uncertain the position is.
        pub error: f64,
        pub vec: Vec<f64>,
    }

    pub struct MemberTags {
        /// `consul` for a server.
        #[serde(rename = "role")]
        pub role: String,
        #[serde(rename = "id")]
        pub id: Option<String>,
        /// `1` for a server that has a CA.
        #[serde(rename = "use_tls")]
        pub use_tls: Option<String>,
        #[serde(rename = "port")]
        pub port: String,
        #[serde(rename = "expect")]
        pub expect: String,
        #[serde(rename = "bootstrap")]
        pub bootstrap: String,
        #[serde(rename = "build")]
        pub build: String,
        #[serde(rename = "dc")]
        pub datacenter: Option<String>,
        /// Set on a server that is not meant to vote.
        #[serde(rename = "nonvoter")]
        pub nonvoter: Option<String>,
    }
}

impl Agent {
    /// A running setting, by its dotted key in the agent's files.
    pub fn setting(&self, key: &str) -> Option<&serde_json::Value> {
        self.settings.as_ref()?.values.get(key)
    }
}

impl Coordinate {
    /// An agent starts with the largest error, and lowers it with each answer to a UDP probe.
    pub fn is_unmeasured(&self) -> bool {
        self.coord.as_ref().is_some_and(|position| position.error >= 1.5 && position.is_origin())
    }
}

impl Position {
    fn is_origin(&self) -> bool {
        self.vec.iter().all(|value| *value == 0.0)
    }
}

impl AgentConfig {
    /// Whether the HTTPS port refuses a caller without a certificate.
    pub fn demands_client_cert(&self) -> bool {
        self.verify_incoming
            || self.verify_incoming_https == Some(true)
            || self.tls.https.verify_incoming
    }

    /// Whether ACLs deny everything that no policy allows.
    pub fn denies_by_default(&self) -> bool {
        self.acls_enabled
            && [&self.acl_default_policy, &self.acl_resolver.default_policy]
                .contains(&&"deny".into())
    }
}

impl Answer for Agent {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let whole: serde_json::Value = serde_json::from_slice(body).ok()?;
        let mut agent = Self::deserialize(&whole).ok().filter(Self::is_valid)?;
        agent.scrub();
        agent.settings = Some(Reported::of_consul(&whole));
        Some((agent, 0))
    }

    fn is_valid(&self) -> bool {
        !self.config.node_name.is_empty()
    }
}

impl Answer for Coordinate {}
impl Member {
    pub fn is_alive(&self) -> bool {
        self.status == 1
    }
}

impl Answer for Member {}
