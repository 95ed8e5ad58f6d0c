//! Why a login is refused, and the checks of an identity that Consul and Vault both make.

use super::Login;
use crate::facts::{Cluster, Seen};
use crate::parse::error::{Error, ErrorKind};
use crate::snapshot::endpoints::nomad;

/// The algorithm with which Nomad signs identities.
const ALGORITHM: &str = "RS256";

/// A setting of an auth method or a role.
#[derive(Clone, Debug)]
pub struct Setting {
    /// Such as `auth method "nomad-workloads"`.
    pub owner: String,
    /// The endpoint that shows the setting.
    pub source: String,
    /// The role in Vault that has the setting. `None` for a setting of the auth method.
    pub role: Option<Box<str>>,
    pub name: &'static str,
    pub values: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Refusal {
    AclsOff,
    NoMethod {
        existing: Vec<String>,
    },
    /// Vault's auth method is enabled, but has no config.
    Unconfigured {
        roles: Vec<String>,
    },
    WrongType(Setting),
    KeysUnreachable(Setting),
    /// The certificate at the keys' URL is not accepted. `ca_setting` names the trusted CA.
    KeysUntrusted {
        keys: Setting,
        ca_setting: &'static str,
    },
    WrongKeys(Setting),
    /// The identity has no `ttl`, and the setting makes such an identity count as expired.
    NoExpiry(Setting),
    Algorithm(Setting),
    /// `signed` is the servers' `oidc_issuer`, if a server could be asked.
    Issuer {
        setting: Setting,
        signed: Option<Box<str>>,
    },
    Audience(Setting),
    /// The setting requires other values of the claim. `value` is `None` for an absent claim.
    Claim {
        setting: Box<Setting>,
        claim: String,
        value: Option<String>,
    },
    /// The setting names a claim that the identity does not have.
    NoClaim(Setting),
    /// The node's address is not allowed.
    Address(Setting),

    // Consul's binding rules
    /// A rule uses a claim that is not in the method's `ClaimMappings`.
    Unmapped(String),
    NoRule {
        selectors: Vec<String>,
    },
    /// The role or policy that a rule binds does not exist.
    NoTarget {
        kind: String,
        name: String,
    },
    InvalidName(String),

    // Vault's role
    NoRoleNamed {
        existing: Vec<String>,
    },
    NoRole {
        name: String,
        named_by: RoleSource,
        existing: Vec<String>,
        /// The auth method's `default_role`, if that role exists.
        default: Option<String>,
    },
}

/// The setting that chooses a task's role in Vault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleSource {
    Job,
    Client,
    Method,
}

impl Refusal {
    /// How the refusal reads in a task's event, if the event shows more than "Permission denied".
    pub fn error_kind(&self) -> Option<ErrorKind> {
        Some(match self {
            Self::KeysUnreachable(_) | Self::KeysUntrusted { .. } => ErrorKind::JwksUnreachable,
            Self::WrongKeys(_) => ErrorKind::SignatureRefused,
            Self::NoExpiry(_) => ErrorKind::IdentityExpired,
            Self::Issuer { .. } => ErrorKind::IssuerRefused,
            Self::Audience(_) => ErrorKind::AudienceRefused,
            Self::Claim { .. } | Self::NoClaim(_) => ErrorKind::ClaimRefused,
            Self::NoRoleNamed { .. } | Self::NoRole { .. } => ErrorKind::NoSuchRole,
            Self::Unmapped(_) | Self::InvalidName(_) => ErrorKind::InvalidBindName,
            _ => return None,
        })
    }
}

/// An auth method or a role, from which to take settings.
pub(super) struct Owner {
    pub label: String,
    pub source: String,
    pub role: Option<String>,
}

impl Owner {
    /// Empty values are left out.
    pub fn setting(
        &self,
        name: &'static str,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Setting {
        let values = values.into_iter().map(|it| it.to_string()).filter(|it| !it.is_empty());
        let (owner, source) = (self.label.clone(), self.source.clone());
        Setting {
            owner,
            source,
            role: self.role.as_deref().map(Box::from),
            name,
            values: values.collect(),
        }
    }
}

/// What an auth method requires of any identity.
pub(super) struct Requirements {
    /// Where the method gets Nomad's public keys.
    pub keys: Setting,
    /// The fingerprints of the keys, if the method has a copy of them.
    pub copied_keys: Vec<String>,
    pub ca_setting: &'static str,
    /// What decides when an identity without a `ttl` expires.
    pub expiry: Setting,
    /// Whether an identity without a `ttl` is refused, however new it is.
    pub needs_expiry: bool,
    pub algorithms: Setting,
    pub issuer: Setting,
    pub audiences: Setting,
    /// Whether an identity with an audience is refused while no audience is bound.
    pub needs_audience: bool,
}

impl Requirements {
    /// `error` is from a failed login. Only that shows whether a URL gives the keys.
    pub fn check(
        self,
        cluster: &Cluster,
        login: &Login,
        error: Option<&Error>,
    ) -> Result<(), Refusal> {
        let says = |kind| error.is_some_and(|error| error.is(kind));
        let has_old_keys = cluster.optionally(|| self.has_old_keys(cluster)).unwrap_or(false);
        let is_expired = login.identity.ttl == Some(0)
            && (self.needs_expiry || says(ErrorKind::IdentityExpired));
        let Self {
            keys, ca_setting, expiry, algorithms, issuer, audiences, needs_audience, ..
        } = self;
        let server = cluster.agent().ok().map(|it| &it.config.server).filter(|it| it.enabled);
        let signed = server.and_then(|it| it.oidc_issuer.as_ref()).map(ToString::to_string);
        let is_other_issuer = issuer.values.first().is_some_and(|bound| {
            signed.as_ref().map_or(says(ErrorKind::IssuerRefused), |signed| signed != bound)
        });
        let offered = &login.identity.audience;
        let is_other_audience = (!offered.is_empty() || says(ErrorKind::AudienceRefused))
            && (needs_audience || !audiences.values.is_empty())
            && !offered.iter().any(|audience| audiences.values.contains(audience));
        let is_other_algorithm =
            !algorithms.values.is_empty() && !algorithms.values.iter().any(|it| it == ALGORITHM);
        Err(match () {
            _ if says(ErrorKind::JwksUnreachable) && says(ErrorKind::BadCertificate) => {
                Refusal::KeysUntrusted { keys, ca_setting }
            }
            _ if says(ErrorKind::JwksUnreachable) => Refusal::KeysUnreachable(keys),
            _ if says(ErrorKind::SignatureRefused) || has_old_keys => Refusal::WrongKeys(keys),
            _ if is_other_algorithm => Refusal::Algorithm(algorithms),
            _ if is_other_issuer => {
                Refusal::Issuer { setting: issuer, signed: signed.map(Box::from) }
            }
            _ if is_other_audience => Refusal::Audience(audiences),
            _ if is_expired => Refusal::NoExpiry(expiry),
            _ => return Ok(()),
        })
    }

    /// Whether the method's copy of the keys does not have the key with which Nomad signs now.
    fn has_old_keys(&self, cluster: &Cluster) -> Seen<bool> {
        if self.copied_keys.is_empty() {
            return Ok(false);
        }
        let published = cluster.get(nomad::published_keys())?.keys.iter();
        let (copied, missing): (Vec<_>, Vec<_>) =
            published.partition(|key| self.copied_keys.contains(&key.fingerprint));
        if copied.is_empty() || missing.is_empty() {
            return Ok(!missing.is_empty());
        }
        // Nomad also publishes its earlier keys and its next key.
        let mut states = cluster.get(nomad::key_states())?.iter();
        Ok(states.any(|it| it.state == "active" && missing.iter().any(|key| key.id == it.id)))
    }
}
