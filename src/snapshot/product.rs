//! The products that nclu reads, and what differs between their APIs.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Product {
    Nomad,
    Consul,
    Vault,
}

pub struct Description {
    pub name: &'static str,
    pub program: &'static str,
    pub variables: Variables,
    pub default_address: &'static str,
    /// Whether the product's CLI accepts `host:port` for `http://host:port`.
    pub scheme_is_optional: bool,
    /// Whether the product's CLI puts the path of the address before each route.
    pub keeps_address_path: bool,
    pub token_header: &'static str,
    /// The header that is `true` when ACLs filtered an answer.
    pub filtered_header: Option<&'static str>,
    /// The header that gives the milliseconds since the answering server heard from its leader.
    pub last_contact_header: &'static str,
    /// The header that is set when an answer is only one page of a list.
    pub next_page_header: Option<&'static str>,
    /// Whether the last state of a cluster without a leader is still worth checking. Nomad
    /// schedules nothing without a leader, but the results of Consul's checks keep changing.
    pub state_outlasts_leader: bool,
    /// The prefix of the routes in which a name may contain a slash.
    pub slashes_allowed_under: &'static str,
    /// The prefix of a route in evidence, which names the product.
    pub evidence_prefix: &'static str,
    /// Whether a run goes on without the product if its connection settings are unusable.
    pub is_optional: bool,
}

/// The environment variables of the product's own CLI, for use in advice.
pub struct Variables {
    pub address: &'static str,
    pub token: &'static str,
    pub http_auth: &'static str,
    pub ca_cert: &'static str,
    pub client_cert: &'static str,
    pub client_key: &'static str,
    pub tls_server_name: &'static str,
}

const NOMAD: Description = Description {
    name: "Nomad",
    program: "nomad",
    variables: Variables {
        address: "NOMAD_ADDR",
        token: "NOMAD_TOKEN",
        http_auth: "NOMAD_HTTP_AUTH",
        ca_cert: "NOMAD_CACERT",
        client_cert: "NOMAD_CLIENT_CERT",
        client_key: "NOMAD_CLIENT_KEY",
        tls_server_name: "NOMAD_TLS_SERVER_NAME",
    },
    default_address: "http://127.0.0.1:4646",
    scheme_is_optional: false,
    keeps_address_path: false,
    token_header: "X-Nomad-Token",
    filtered_header: None,
    last_contact_header: "X-Nomad-LastContact",
    next_page_header: Some("X-Nomad-NextToken"),
    state_outlasts_leader: true,
    slashes_allowed_under: "/v1/job/",
    evidence_prefix: "",
    is_optional: false,
};

const CONSUL: Description = Description {
    name: "Consul",
    program: "consul",
    variables: Variables {
        address: "CONSUL_HTTP_ADDR",
        token: "CONSUL_HTTP_TOKEN",
        http_auth: "CONSUL_HTTP_AUTH",
        ca_cert: "CONSUL_CACERT",
        client_cert: "CONSUL_CLIENT_CERT",
        client_key: "CONSUL_CLIENT_KEY",
        tls_server_name: "CONSUL_TLS_SERVER_NAME",
    },
    default_address: "127.0.0.1:8500",
    scheme_is_optional: true,
    keeps_address_path: true,
    token_header: "X-Consul-Token",
    filtered_header: Some("X-Consul-Results-Filtered-By-ACLs"),
    last_contact_header: "X-Consul-LastContact",
    next_page_header: None,
    state_outlasts_leader: false,
    slashes_allowed_under: "/v1/",
    evidence_prefix: "Consul ",
    is_optional: false,
};

const VAULT: Description = Description {
    name: "Vault",
    program: "vault",
    variables: Variables {
        address: "VAULT_ADDR",
        token: "VAULT_TOKEN",
        http_auth: "the login in VAULT_ADDR",
        ca_cert: "VAULT_CACERT",
        client_cert: "VAULT_CLIENT_CERT",
        client_key: "VAULT_CLIENT_KEY",
        tls_server_name: "VAULT_TLS_SERVER_NAME",
    },
    default_address: "https://127.0.0.1:8200",
    scheme_is_optional: false,
    keeps_address_path: true,
    token_header: "X-Vault-Token",
    filtered_header: None,
    // Vault sends no such header: a standby forwards each request to the active server.
    last_contact_header: "X-Vault-LastContact",
    next_page_header: None,
    state_outlasts_leader: false,
    slashes_allowed_under: "/v1/auth/",
    evidence_prefix: "Vault ",
    is_optional: true,
};

impl Product {
    /// The products whose APIs nclu reads.
    pub const APIS: [Self; 3] = [Self::Nomad, Self::Consul, Self::Vault];
    /// The products whose agents, config files and servers nclu checks too.
    pub const AGENTS: [Self; 2] = [Self::Nomad, Self::Consul];

    pub fn description(self) -> &'static Description {
        match self {
            Self::Nomad => &NOMAD,
            Self::Consul => &CONSUL,
            Self::Vault => &VAULT,
        }
    }

    /// The name of the product's executable.
    pub fn program(self) -> &'static str {
        self.description().program
    }

    pub fn variables(self) -> &'static Variables {
        &self.description().variables
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.description().name)
    }
}
