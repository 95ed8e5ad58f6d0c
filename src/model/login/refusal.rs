//! Why a login is refused, and the checks of an identity that Consul and Vault both make.

use super::Login;
use crate::facts::Cluster;
use crate::parse::error::{Error, ErrorKind};

/// The algorithm with which Nomad signs identities.
const ALGORITHM: &str = "RS256";

/// A setting of an auth method or a role.
#[derive(Clone, Debug)]
pub struct Setting {
    /// Such as `auth method "nomad-workloads"`.
    pub owner: String,
    /// The endpoint that shows the setting.
    pub source: String,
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
    Unconfigured,
    WrongType(Setting),
    KeysUnreachable(Setting),
    WrongKeys(Setting),
    Algorithm(Setting),
    /// `signed` is the servers' `oidc_issuer`, if a server could be asked.
    Issuer {
        setting: Setting,
        signed: Option<String>,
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
    NoRoleNamed,
    NoRole {
        name: String,
        named_by: RoleSource,
        existing: Vec<String>,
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
            Self::KeysUnreachable(_) => ErrorKind::JwksUnreachable,
            Self::WrongKeys(_) => ErrorKind::SignatureRefused,
            Self::Issuer { .. } => ErrorKind::IssuerRefused,
            Self::Audience(_) => ErrorKind::AudienceRefused,
            Self::Claim { .. } | Self::NoClaim(_) => ErrorKind::ClaimRefused,
            Self::NoRoleNamed | Self::NoRole { .. } => ErrorKind::NoSuchRole,
            Self::Unmapped(_) | Self::InvalidName(_) => ErrorKind::InvalidBindName,
            _ => return None,
        })
    }
}

/// An auth method or a role, from which to take settings.
pub(super) struct Owner {
    pub label: String,
    pub source: String,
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
        Setting { owner, source, name, values: values.collect() }
    }
}

/// What an auth method requires of any identity.
pub(super) struct Requirements {
    /// Where the method gets Nomad's public keys.
    pub keys: Setting,
    pub algorithms: Setting,
    pub issuer: Setting,
    pub audiences: Setting,
    /// Whether an identity with an audience is refused while no audience is bound.
    pub needs_audience: bool,
}

impl Requirements {
    /// `error` is from a failed login. Only that shows whether the keys work.
    pub fn check(
        self,
        cluster: &Cluster,
        login: &Login,
        error: Option<&Error>,
    ) -> Result<(), Refusal> {
        let says = |kind| error.is_some_and(|error| error.is(kind));
        let Self { keys, algorithms, issuer, audiences, needs_audience } = self;
        let server = cluster.agent().ok().map(|it| &it.config.server).filter(|it| it.enabled);
        let signed = server.and_then(|it| it.oidc_issuer.as_ref()).map(ToString::to_string);
        let is_other_issuer = issuer.values.first().is_some_and(|bound| {
            signed.as_ref().map_or(says(ErrorKind::IssuerRefused), |signed| signed != bound)
        });
        let offered = &login.identity.audience;
        let is_other_audience = !offered.is_empty()
            && (needs_audience || !audiences.values.is_empty())
            && !offered.iter().any(|audience| audiences.values.contains(audience));
        let is_other_algorithm =
            !algorithms.values.is_empty() && !algorithms.values.iter().any(|it| it == ALGORITHM);
        Err(match () {
            _ if says(ErrorKind::JwksUnreachable) => Refusal::KeysUnreachable(keys),
            _ if says(ErrorKind::SignatureRefused) => Refusal::WrongKeys(keys),
            _ if is_other_algorithm => Refusal::Algorithm(algorithms),
            _ if is_other_issuer => Refusal::Issuer { setting: issuer, signed },
            _ if is_other_audience => Refusal::Audience(audiences),
            _ => return Ok(()),
        })
    }
}
