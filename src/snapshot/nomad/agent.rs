//! What a Nomad agent reports about itself: its running settings and its state.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{HostNetwork, HostVolume, Member, mask_meta};
use crate::parse::error::Address;
use crate::snapshot::Answer;
use crate::snapshot::host::Reported;
use crate::text::secret;

/// The default of a client's `vault.jwt_auth_backend_path`.
pub const DEFAULT_AUTH_PATH: &str = "jwt-nomad";

kept! {
    pub struct Agent {
        #[serde(rename = "config")]
        pub config: AgentConfig,
        #[serde(rename = "member")]
        pub member: Member,
        #[serde(rename = "stats")]
        pub stats: AgentStats,
        /// nclu derives this field and the next from the whole response.
        pub server_id: String,
        pub settings: Option<Reported>,
    }

    pub struct AgentConfig {
        pub region: String,
        pub datacenter: String,
        pub node_name: String,
        pub data_dir: String,
        pub bind_addr: String,
        pub files: Vec<String>,
        pub version: Release,
        pub advertise_addrs: Advertised,
        pub client: ClientConfig,
        pub server: ServerConfig,
        #[serde(rename = "TLSConfig")]
        pub tls: TlsConfig,
        /// Up to 1.6. Use [`AgentConfig::consul`].
        pub consul: Option<ConsulLink>,
        pub consuls: Vec<ConsulLink>,
        /// Up to 1.6. Use [`AgentConfig::vault`].
        pub vault: Option<VaultLink>,
        pub vaults: Vec<VaultLink>,
    }

    pub struct Release {
        pub version: String,
    }

    pub struct Advertised {
        #[serde(rename = "HTTP")]
        pub http: String,
        #[serde(rename = "RPC")]
        pub rpc: String,
    }

    pub struct ClientConfig {
        pub enabled: bool,
        pub servers: Vec<String>,
        pub network_interface: String,
        #[serde(rename = "CNIPath")]
        pub cni_path: String,
        #[serde(rename = "CNIConfigDir")]
        pub cni_config_dir: String,
        pub host_networks: Vec<HostNetwork>,
        pub host_volumes: Vec<HostVolume>,
        pub meta: BTreeMap<String, String>,
        pub template_config: TemplateConfig,
    }

    pub struct TemplateConfig {
        pub use_client_consul_token: bool,
    }

    pub struct ServerConfig {
        pub enabled: bool,
        pub bootstrap_expect: u32,
        #[serde(rename = "OIDCIssuer")]
        pub oidc_issuer: Option<Address>,
        pub default_scheduler_config: Option<super::SchedulerConfig>,
    }

    pub struct TlsConfig {
        #[serde(rename = "EnableHTTP")]
        pub http: bool,
        #[serde(rename = "EnableRPC")]
        pub rpc: bool,
        pub verify_server_hostname: bool,
        #[serde(rename = "RPCUpgradeMode")]
        pub rpc_upgrade_mode: bool,
        pub cert_file: String,
    }

    pub struct ConsulLink {
        pub name: String,
        pub addr: Address,
        #[serde(rename = "GRPCAddr")]
        pub grpc_addr: Address,
        #[serde(rename = "EnableSSL")]
        pub ssl: bool,
        #[serde(rename = "CAFile")]
        pub ca_file: String,
        #[serde(rename = "GRPCCAFile")]
        pub grpc_ca_file: String,
        pub cert_file: String,
        /// Empty, or a mask.
        pub token: String,
        pub client_service_name: String,
        pub service_identity_auth_method: String,
        pub task_identity_auth_method: String,
        pub service_identity: Option<super::Identity>,
        pub task_identity: Option<super::Identity>,
    }

    pub struct VaultLink {
        pub name: String,
        pub enabled: bool,
        pub addr: Address,
        /// From Nomad 1.7. A snapshot that has this field has the next fields too.
        #[serde(rename = "JWTAuthBackendPath")]
        pub auth_path: Option<String>,
        pub default_identity: Option<super::Identity>,
        /// `create_from_role`.
        pub role: Option<String>,
        pub namespace: Option<String>,
        #[serde(rename = "TLSCaFile")]
        pub ca_file: Option<String>,
        #[serde(rename = "TLSCaPath")]
        pub ca_path: Option<String>,
        #[serde(rename = "TLSCertFile")]
        pub cert_file: Option<String>,
        #[serde(rename = "TLSSkipVerify")]
        pub skip_verify: Option<bool>,
    }

    pub struct AgentStats {
        #[serde(rename = "client")]
        pub client: Option<ClientStats>,
        #[serde(rename = "raft")]
        pub raft: Option<super::RaftStats>,
        #[serde(rename = "runtime")]
        pub runtime: Option<RuntimeStats>,
    }

    pub struct RuntimeStats {
        #[serde(rename = "cpu_count")]
        pub cpu_count: String,
    }

    pub struct ClientStats {
        #[serde(rename = "node_id")]
        pub node_id: String,
        #[serde(rename = "known_servers")]
        pub known_servers: String,
        #[serde(rename = "heartbeat_ttl")]
        pub heartbeat_ttl: String,
        /// Before the first heartbeat, the time since the agent started.
        #[serde(rename = "last_heartbeat")]
        pub last_heartbeat: String,
    }
}

impl Agent {
    pub fn node_id(&self) -> Option<&str> {
        self.stats.client.as_ref().map(|client| client.node_id.as_str())
    }
}

impl AgentConfig {
    /// The block for the default Consul cluster.
    pub fn consul(&self) -> Option<&ConsulLink> {
        self.consuls.iter().find(|link| link.name == "default").or(self.consul.as_ref())
    }

    /// The block for the default Vault cluster.
    pub fn vault(&self) -> Option<&VaultLink> {
        self.vaults.iter().find(|link| link.name == "default").or(self.vault.as_ref())
    }
}

impl Answer for Agent {
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let whole: serde_json::Value = serde_json::from_slice(body).ok()?;
        let mut agent = Self::deserialize(&whole).ok().filter(Self::is_valid)?;
        agent.scrub();
        agent.server_id = whole["member"]["Tags"]["id"].as_str().unwrap_or_default().to_owned();
        agent.settings = Some(Reported::of_nomad(&whole));
        Some((agent, 0))
    }

    fn scrub(&mut self) {
        let config = &mut self.config;
        mask_meta(&mut config.client.meta);
        for link in config.consuls.iter_mut().chain(&mut config.consul) {
            if !link.token.is_empty() {
                link.token = secret::MASK.into();
            }
            let identities = link.service_identity.iter_mut().chain(&mut link.task_identity);
            identities.for_each(super::Identity::scrub);
        }
        let identities = config.vaults.iter_mut().flat_map(|link| &mut link.default_identity);
        identities.for_each(super::Identity::scrub);
    }

    fn is_valid(&self) -> bool {
        !self.config.region.is_empty()
    }
}
