//! What an agent on this host has logged and stored. Apart from the events in its log, this is
//! read only when a sign of life fails.

use serde::{Deserialize, Serialize};

use crate::parse::error::agent_log::AgentError;
use crate::parse::error::agent_log::events::Event;
use crate::snapshot::tls::Certificate;
use crate::snapshot::{Answer, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentLog {
    /// The file, or `the journal`.
    pub source: String,
    /// The latest last.
    pub errors: Vec<AgentError>,
    pub last_written: Option<Time>,
    /// Those of the last hour, oldest first. `agent_events` reads them instead of the errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
}

/// The agent's data directory and TLS files. It holds no key and no token.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentFiles {
    pub keyring: Option<Keyring>,
    /// The file in which Consul keeps an agent token that was set through its API, if it has one.
    pub saved_token_file: Option<String>,
    /// The certificate that the agent shows in RPC connections.
    pub certificate: Option<OwnCertificate>,
    /// The TLS files that have changed since the agent started.
    pub changed: Vec<String>,
    /// The files that nclu may not read.
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keyring {
    pub path: String,
    /// Whether the file has the key in `encrypt`. `None` if nclu sees no such setting.
    pub has_configured_key: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnCertificate {
    pub certificate: Certificate,
    /// Whether the agent's own `ca_file` has signed the certificate.
    pub is_from_own_ca: Option<bool>,
    /// Whether its extended key usage allows a TLS client.
    pub allows_client: bool,
}

/// A TLS handshake, judged as a caller with given settings would judge it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handshake {
    pub certificate: Option<Certificate>,
    pub refusal: Option<TlsRefusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TlsRefusal {
    UnknownCa,
    WrongName,
    Expired,
    NotTls,
}

impl Answer for AgentLog {}
impl Answer for AgentFiles {}
impl Answer for Handshake {}
