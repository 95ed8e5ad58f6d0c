//! Consul's roles and policies, and the tokens that logins created. No token's ID is kept.

use std::io;

use serde::{Deserialize, Serialize};

use crate::parse::policy::{self, PolicyRule};
use crate::snapshot::answer::{Dropped, nullable};
use crate::snapshot::{Answer, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    #[serde(rename = "Name", alias = "ServiceName")]
    pub name: String,
}

/// `None` in a snapshot that recorded only that the role exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedRole(pub Option<AclRole>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct AclRole {
    #[serde(deserialize_with = "nullable")]
    pub policies: Vec<Named>,
    #[serde(deserialize_with = "nullable")]
    pub service_identities: Vec<Named>,
    #[serde(deserialize_with = "nullable")]
    pub node_identities: Vec<Dropped>,
    #[serde(deserialize_with = "nullable")]
    pub templated_policies: Vec<Dropped>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AclPolicy {
    #[serde(rename = "Rules", skip_serializing)]
    text: String,
    /// Derived from the text. `None` if nclu cannot parse the text.
    pub rules: Option<Vec<PolicyRule>>,
}

/// Only the tokens that Nomad requested.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoginTokens(pub Vec<LoginToken>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct LoginToken {
    #[serde(skip_serializing)]
    description: String,
    /// `nomad_task_NAME` or `nomad_service_NAME`, from the description.
    pub requested_by: String,
    pub auth_method: String,
    pub create_time: Time,
    pub expiration_time: Option<Time>,
}

impl Answer for Named {}
impl Answer for RecordedRole {}

impl Answer for AclPolicy {
    fn scrub(&mut self) {
        let text = std::mem::take(&mut self.text);
        self.rules = self.rules.take().or_else(|| policy::rules(&text));
    }
}

impl Answer for LoginToken {
    /// The description of a login's token ends with the login's metadata, as JSON.
    fn scrub(&mut self) {
        let description = std::mem::take(&mut self.description);
        let meta = description.find('{').map_or("", |start| &description[start..]);
        let meta: serde_json::Value = serde_json::from_str(meta).unwrap_or_default();
        if let Some(name) = meta["requested_by"].as_str() {
            self.requested_by = name.to_owned();
        }
    }
}

impl Answer for LoginTokens {
    fn read(body: &mut dyn io::Read) -> io::Result<Option<(Self, usize)>> {
        Ok(Vec::<LoginToken>::read(body)?.map(|(mut tokens, malformed)| {
            tokens.retain(|it| !it.auth_method.is_empty() && it.requested_by.starts_with("nomad_"));
            (Self(tokens), malformed)
        }))
    }
}
