//! A login to Vault: the auth method, and the role that chooses the token's policies.

use std::net::IpAddr;

use ipnet::IpNet;

use super::refusal::{Owner, Requirements};
use super::{Client, Login, Refusal, RoleSource};
use crate::facts::{Cluster, Group, Seen};
use crate::model::vault::{has_token, require_settings};
use crate::parse::error::Error;
use crate::parse::glob;
use crate::parse::selector::Claim;
use crate::parse::version::at_least;
use crate::snapshot::endpoints::vault;
use crate::snapshot::nomad::Task;
use crate::snapshot::vault::{AuthConfig, Mount, Role};
use crate::text::secret;

/// Limits the requests of `nclu snapshot`. A role that a job uses is always read.
const MAX_SAVED_ROLES: usize = 200;

/// The role that accepts a login.
pub struct VaultRole<'a> {
    pub login: Login<'a>,
    pub method: &'a str,
    pub mount: &'a Mount,
    pub name: String,
    pub role: &'a Role,
}

impl<'a> Login<'a> {
    /// The result of a login from this client, as far as Vault's settings show. `error` is from a
    /// login that failed.
    pub fn vault_role(
        &self,
        cluster: &Cluster<'a>,
        client: Client<'a>,
        error: Option<&Error>,
    ) -> Seen<Result<VaultRole<'a>, Refusal>> {
        self.task.iter().try_for_each(|task| require_settings(cluster, client.vault(), task))?;
        let (method, mounts) = (client.vault_method(), &cluster.get(vault::auth_methods())?.data);
        let Some(mount) = mounts.get(&format!("{method}/")) else {
            return Ok(Err(Refusal::NoMethod { existing: vault_methods(cluster)? }));
        };
        let owner = |source: String| Owner {
            label: format!("auth method \"{method}\""),
            source,
            role: None,
        };
        let roles = || {
            let listed = cluster.find(vault::roles(method)).ok().flatten();
            listed.map(|it| it.data.keys.clone()).unwrap_or_default()
        };
        if !takes_jwt(&mount.r#type) {
            let setting = owner(vault::auth_methods().to_string()).setting("type", [&mount.r#type]);
            return Ok(Err(Refusal::WrongType(setting)));
        }
        let Some(config) = cluster.find(vault::auth_config(method))?.map(|it| &it.data) else {
            return Ok(Err(Refusal::Unconfigured { roles: roles() }));
        };
        let Some((name, named_by)) = self.role_name(client, config) else {
            return Ok(Err(Refusal::NoRoleNamed { existing: roles() }));
        };
        let Some(role) = cluster.find(vault::role(method, &name))?.map(|it| &it.data) else {
            let existing = roles();
            let default =
                Some(config.default_role.to_lowercase()).filter(|it| existing.contains(it));
            return Ok(Err(Refusal::NoRole { name, named_by, existing, default }));
        };
        let found = VaultRole { login: self.clone(), method, mount, name, role };
        let version = &cluster.get(vault::seal_status())?.version;
        let required =
            found.requirements(&owner(vault::auth_config(method).to_string()), config, version);
        let checked = required.check(cluster, self, error).and_then(|()| found.check_claims());
        Ok(checked.map(|()| found))
    }

    /// The role that accepts the login. For a job that runs, this connects to a node only if the
    /// config of the agent that nclu talks to leads to no role.
    pub fn usual_vault_role(&self, cluster: &Cluster<'a>) -> Seen<Option<VaultRole<'a>>> {
        if !self.group.job.proposed
            && let Ok(role) = self.vault_role(cluster, Client::assumed(cluster), None)?
        {
            return Ok(Some(role));
        }
        Ok(self.vault_role(cluster, Client::of(cluster, self.group)?, None)?.ok())
    }

    /// Vault changes the name of a role to lower case.
    fn role_name(&self, client: Client, config: &AuthConfig) -> Option<(String, RoleSource)> {
        let candidates = [
            (self.task.and_then(|task| task.vault.as_ref()).map(|it| &it.role), RoleSource::Job),
            (client.vault().and_then(|link| link.role.as_ref()), RoleSource::Client),
            (Some(&config.default_role), RoleSource::Method),
        ];
        candidates.into_iter().find_map(|(name, source)| {
            Some((name.filter(|name| !name.is_empty())?.to_lowercase(), source))
        })
    }
}

impl<'a> VaultRole<'a> {
    /// The usual role of a task. `None` without a Vault token, or if no role accepts the login.
    pub fn of_task(cluster: &Cluster<'a>, group: Group<'a>, task: &'a Task) -> Seen<Option<Self>> {
        if !has_token(cluster) {
            return Ok(None);
        }
        let login = Login::task_to_vault(cluster, group, task)?;
        login.map_or(Ok(None), |login| login.usual_vault_role(cluster))
    }

    fn owner(&self) -> Owner {
        let source = vault::role(self.method, &self.name).to_string();
        Owner { label: format!("role \"{}\"", self.name), source, role: Some(self.name.clone()) }
    }

    fn requirements(&self, method: &Owner, config: &AuthConfig, version: &str) -> Requirements {
        let (expiration, skew) = (self.role.expiration_leeway, self.role.clock_skew_leeway);
        Requirements {
            copied_keys: config.jwt_validation_pubkeys.clone(),
            ca_setting: match config.oidc_discovery_url.is_empty() {
                true => "jwks_ca_pem",
                false => "oidc_discovery_ca_pem",
            },
            expiry: self.owner().setting("expiration_leeway", [expiration]),
            needs_expiry: expiration < 0 && skew < 0,
            keys: match (&config.oidc_discovery_url, &config.jwks_url) {
                (url, _) if !url.is_empty() => method.setting("oidc_discovery_url", [url]),
                (_, url) if !url.is_empty() => method.setting("jwks_url", [url]),
                _ => method.setting("jwt_validation_pubkeys", [""]),
            },
            algorithms: method.setting("jwt_supported_algs", &config.jwt_supported_algs),
            issuer: method.setting("bound_issuer", [&config.bound_issuer]),
            audiences: self.owner().setting("bound_audiences", &self.role.bound_audiences),
            // Some earlier releases accept any audience while the role binds none.
            needs_audience: at_least(version, [1, 17, 0]) && self.role.role_type != "oidc",
        }
    }

    fn check_claims(&self) -> Result<(), Refusal> {
        let (owner, role) = (self.owner(), self.role);
        if role.role_type == "oidc" {
            return Err(Refusal::WrongType(owner.setting("role_type", ["oidc"])));
        }
        let is_unread_pointer = role.user_claim.starts_with('/') && !role.user_claim_json_pointer;
        for (name, claim) in
            [("user_claim", &role.user_claim), ("groups_claim", &role.groups_claim)]
        {
            let is_absent = self.login.claim(claim) == Claim::Absent;
            if (is_absent && !claim.is_empty()) || (is_unread_pointer && name == "user_claim") {
                return Err(Refusal::NoClaim(owner.setting(name, [claim])));
            }
        }
        let subject = ("sub", owner.setting("bound_subject", [&role.bound_subject]));
        let bound = role.bound_claims.iter().map(|(claim, values)| {
            let values = values.as_array().into_iter().flatten().filter_map(|it| it.as_str());
            (claim.as_str(), owner.setting("bound_claims", values))
        });
        for (claim, setting) in bound.chain([subject]).filter(|(_, it)| !it.values.is_empty()) {
            let is_glob = role.bound_claims_type == "glob" && setting.name == "bound_claims";
            let accepts = |value: &str| {
                let fits = |it: &String| it == value || (is_glob && glob::matches(it, value));
                setting.values.iter().any(|it| fits(it) || secret::is_masked(it))
            };
            let value = match self.login.claim(claim) {
                Claim::Is(value) if !accepts(&value) => Some(value),
                Claim::Absent => None,
                _ => continue,
            };
            return Err(Refusal::Claim { setting: setting.into(), claim: claim.into(), value });
        }
        Ok(())
    }

    /// For a login that failed. Vault may see another address than the node's own.
    pub fn refuses_address(&self, address: &str) -> Option<Refusal> {
        let (address, allowed) = (address.parse::<IpAddr>().ok()?, &self.role.token_bound_cidrs);
        let covers = |it: &String| {
            it.parse().map_or(it.parse() == Ok(address), |net: IpNet| net.contains(&address))
        };
        (!allowed.is_empty() && !allowed.iter().any(covers))
            .then(|| Refusal::Address(self.owner().setting("token_bound_cidrs", allowed)))
    }

    /// For a login that failed because of its audience, although the role binds no audience.
    pub fn needs_audience(&self) -> Option<Refusal> {
        let unbound = self.role.bound_audiences.is_empty();
        unbound.then(|| Refusal::Audience(self.owner().setting("bound_audiences", [""])))
    }
}

fn takes_jwt(kind: &str) -> bool {
    ["jwt", "oidc"].iter().any(|it| kind.contains(it))
}

/// The paths of the auth methods that take a JWT.
pub fn vault_methods(cluster: &Cluster) -> Seen<Vec<String>> {
    let mounts = cluster.get(vault::auth_methods())?.data.iter();
    let for_jwt = mounts.filter(|(_, mount)| takes_jwt(&mount.r#type));
    Ok(for_jwt.map(|(path, _)| path.trim_end_matches('/').into()).collect())
}

pub(super) fn prefetch(cluster: &Cluster) -> Seen<()> {
    let mut tasks = cluster.groups().flat_map(|group| &group.spec.tasks);
    let Some(task) = tasks.find(|task: &&Task| task.vault.is_some()) else { return Ok(()) };
    let client = Client::assumed(cluster);
    let method = client.vault_method();
    require_settings(cluster, client.vault(), task)?;
    cluster.get(vault::mounts()).ok();
    if !cluster.get(vault::auth_methods())?.data.contains_key(&format!("{method}/")) {
        return Ok(());
    }
    cluster.find(vault::auth_config(method)).ok();
    let names = cluster.find(vault::roles(method))?.into_iter().flat_map(|it| &it.data.keys);
    for role in names.take(MAX_SAVED_ROLES).flat_map(|it| cluster.get(vault::role(method, it))) {
        role.data.policies().for_each(|name| drop(cluster.find(vault::policy(name))));
    }
    Ok(())
}
