//! A login to Consul: the auth method, and what its binding rules give the token.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::refusal::{Owner, Requirements};
use super::{Client, Login, Refusal};
use crate::facts::{Cluster, Seen};
use crate::parse::error::{Error, ErrorKind};
use crate::parse::selector::{self, Claim};
use crate::snapshot::consul::{AclRole, AuthMethod, BindingRule};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::{Failure, FailureKind};

/// The claims that `nomad setup consul` maps, each to its own name.
const USUAL_CLAIMS: [&str; 4] = ["nomad_service", "nomad_task", "nomad_namespace", "nomad_job_id"];

/// What a login's token gets.
#[derive(Default)]
pub struct Binding {
    pub method: String,
    pub roles: Vec<String>,
    /// These two include what the roles have.
    pub policies: Vec<String>,
    pub services: Vec<String>,
    /// Whether the token may get more than is listed here.
    pub may_have_more: bool,
    /// A claim that a rule would match, if the claim were in the method's `ClaimMappings`.
    pub unmapped: Option<String>,
}

/// The claims under the names that binding rules use.
struct Mapped<'a> {
    login: &'a Login<'a>,
    /// `None` in an older snapshot, for which the usual mappings are assumed.
    mappings: Option<&'a BTreeMap<String, String>>,
}

impl Mapped<'_> {
    /// `None` if no claim is mapped to this name.
    fn get(&self, name: &str) -> Option<Claim> {
        match self.mappings {
            Some(all) => all.iter().find(|(_, to)| *to == name).map(|it| self.login.claim(it.0)),
            None if USUAL_CLAIMS.contains(&name) => Some(self.login.claim(name)),
            None => Some(Claim::Unknown),
        }
    }

    fn selects(&self, rule: &BindingRule) -> Option<bool> {
        selector::matches(&rule.selector, &|name| self.get(name).unwrap_or(Claim::Absent))
    }

    /// The claim whose missing mapping keeps the rule from matching.
    fn unmapped_in(&self, rule: &BindingRule) -> Option<String> {
        let would_match = |claim: &&str| {
            let with_claim = |name: &str| match self.get(name) {
                None if name == *claim => self.login.claim(name),
                mapped => mapped.unwrap_or(Claim::Absent),
            };
            selector::matches(&rule.selector, &with_claim) == Some(true)
        };
        USUAL_CLAIMS.into_iter().find(would_match).map(str::to_owned)
    }

    /// The bind name with its claims filled in, before Consul changes it to lower case. `None` if
    /// a part of the name is not known.
    fn bind_name(&self, rule: &BindingRule) -> Result<Option<String>, Refusal> {
        let mut pieces = rule.bind_name.split("${");
        let mut name = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let is_plain = |key: &&str| key.chars().all(|c| c.is_alphanumeric() || c == '_');
            let (variable, rest) = piece.split_once('}').unwrap_or_default();
            let Some(key) = variable.trim().strip_prefix("value.").filter(is_plain) else {
                return Ok(None);
            };
            match self.get(key).ok_or_else(|| Refusal::Unmapped(key.to_owned()))? {
                Claim::Is(value) => name.extend([value.as_str(), rest]),
                Claim::Absent => name += rest,
                Claim::Unknown => return Ok(None),
            }
        }
        Ok(Some(name))
    }
}

impl Login<'_> {
    /// The result of a login with this auth method, as far as Consul's settings show. `error` is
    /// from a login that failed.
    pub fn bind(
        &self,
        cluster: &Cluster,
        method: &str,
        error: Option<&Error>,
    ) -> Seen<Result<Binding, Refusal>> {
        let own = cluster.consul()?.of_group(self.group)?;
        if !own.dc.is_empty() {
            let reason = format!("nclu does not read the auth methods of datacenter {}", own.dc);
            let failure = Failure::new(FailureKind::Other, reason)
                .remedy("set CONSUL_HTTP_ADDR to an agent in that datacenter");
            return Err(cluster.mark_not_checked("some jobs' logins", failure));
        }
        if !own.has_acls() {
            return Ok(Err(Refusal::AclsOff));
        }
        let Some(found) = cluster.find(consul::auth_method(method))? else {
            return Ok(Err(Refusal::NoMethod { existing: jwt_methods(cluster) }));
        };
        let binding = Binding { method: method.to_owned(), ..Binding::default() };
        if found.r#type != "jwt" {
            return Ok(Ok(Binding { may_have_more: true, ..binding }));
        }
        if let Err(refusal) = requirements(method, found).check(cluster, self, error) {
            return Ok(Err(refusal));
        }
        let claims = Mapped { login: self, mappings: found.config.claim_mappings.as_ref() };
        binding.apply(cluster, &claims, error)
    }
}

/// The names of the auth methods, without those that are known not to take a JWT.
pub fn jwt_methods(cluster: &Cluster) -> Vec<String> {
    let may_take_jwt = |name: &String| {
        let method = cluster.without_gaps(|| cluster.get(consul::auth_method(name)));
        method.is_none_or(|method| method.r#type == "jwt")
    };
    let all = cluster.optionally(|| cluster.get(consul::auth_methods())).into_iter().flatten();
    all.map(|method| method.name.clone()).filter(may_take_jwt).collect()
}

fn requirements(name: &str, method: &AuthMethod) -> Requirements {
    let source = consul::auth_method(name).to_string();
    let (owner, config) =
        (Owner { label: format!("auth method \"{name}\""), source, role: None }, &method.config);
    let discovery = config.discovery_url.as_ref().filter(|url| !url.is_empty());
    // Consul checks the algorithm only with OIDC discovery, and the bound issuer only without.
    let algorithms = config.algorithms.iter().filter(|_| discovery.is_some());
    let leeway = |value: &Option<Value>| match value {
        Some(Value::String(text)) => text.clone(),
        other => other.as_ref().map_or("0".to_owned(), Value::to_string),
    };
    let (expiration, skew) = (leeway(&config.expiration_leeway), leeway(&config.clock_skew_leeway));
    Requirements {
        copied_keys: config.public_keys.clone().unwrap_or_default(),
        ca_setting: if discovery.is_some() { "OIDCDiscoveryCACert" } else { "JWKSCACert" },
        // With OIDC discovery, Consul uses no leeway.
        needs_expiry: discovery.is_some() || (expiration.starts_with('-') && skew.starts_with('-')),
        expiry: match discovery {
            Some(url) => owner.setting("OIDCDiscoveryURL", [url]),
            None => owner.setting("ExpirationLeeway", [expiration]),
        },
        keys: match discovery {
            Some(url) => owner.setting("OIDCDiscoveryURL", [url]),
            None if config.jwks_url.is_empty() => owner.setting("JWTValidationPubKeys", [""]),
            None => owner.setting("JWKSURL", [&config.jwks_url]),
        },
        algorithms: owner.setting("JWTSupportedAlgs", algorithms),
        issuer: match discovery {
            Some(url) => owner.setting("OIDCDiscoveryURL", [url]),
            None => owner.setting("BoundIssuer", &config.bound_issuer),
        },
        audiences: owner.setting("BoundAudiences", &config.bound_audiences),
        needs_audience: config.discovery_url.is_some() && discovery.is_none(),
    }
}

impl Binding {
    fn apply(
        mut self,
        cluster: &Cluster,
        claims: &Mapped,
        error: Option<&Error>,
    ) -> Seen<Result<Self, Refusal>> {
        let (rules, mut missing) = (cluster.get(consul::binding_rules(&self.method))?, None);
        // Newer releases refuse a name with capitals. Older releases change it to lower case.
        let refuses_capitals = error.is_some_and(|error| error.is(ErrorKind::InvalidBindName));
        for rule in rules {
            let name = match claims.selects(rule).map(|it| it.then(|| claims.bind_name(rule))) {
                Some(None) => {
                    self.unmapped = self.unmapped.or_else(|| claims.unmapped_in(rule));
                    continue;
                }
                Some(Some(Err(refusal))) => return Ok(Err(refusal)),
                Some(Some(Ok(Some(name)))) => name,
                None | Some(Some(Ok(None))) => {
                    self.may_have_more = true;
                    continue;
                }
            };
            let (kind, lower) = (rule.bind_type.as_str(), name.to_lowercase());
            if !is_valid_name(kind, &lower) || (refuses_capitals && lower != name) {
                return Ok(Err(Refusal::InvalidName(name)));
            }
            if !self.add(cluster, kind, &lower)? {
                missing = Some(Refusal::NoTarget { kind: kind.to_owned(), name: lower });
            }
        }
        let is_bound =
            [&self.roles, &self.policies, &self.services].iter().any(|it| !it.is_empty());
        if is_bound || self.may_have_more {
            return Ok(Ok(self));
        }
        let selectors = rules.iter().map(|rule| rule.selector.clone()).collect();
        let refusal = self.unmapped.map(Refusal::Unmapped).or(missing);
        Ok(Err(refusal.unwrap_or(Refusal::NoRule { selectors })))
    }

    /// False for a role or a policy that does not exist, which Consul skips.
    fn add(&mut self, cluster: &Cluster, kind: &str, name: &str) -> Seen<bool> {
        match kind {
            "service" => self.services.push(name.to_owned()),
            "policy" if cluster.find(consul::policy(name))?.is_none() => return Ok(false),
            "policy" => self.policies.push(name.to_owned()),
            "role" => match cluster.find(consul::role(name))? {
                Some(role) => self.add_role(name, role.0.as_ref()),
                None => return Ok(false),
            },
            _ => self.may_have_more = true,
        }
        Ok(true)
    }

    fn add_role(&mut self, name: &str, role: Option<&AclRole>) {
        self.roles.push(name.to_owned());
        self.may_have_more |=
            role.is_none_or(|it| it.node_identities.len() + it.templated_policies.len() > 0);
        if let Some(role) = role {
            self.policies.extend(role.policies.iter().map(|policy| policy.name.clone()));
            self.services.extend(role.service_identities.iter().map(|it| it.name.clone()));
        }
    }
}

fn is_valid_name(kind: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    let is_plain = !name.is_empty() && name.chars().all(|c| is_word(c) || "-_".contains(c));
    match kind {
        "service" => is_plain && name.starts_with(is_word) && name.ends_with(is_word),
        "role" | "policy" => is_plain,
        _ => true,
    }
}

pub(super) fn prefetch(cluster: &Cluster) -> Seen<()> {
    if !cluster.consul()?.agent()?.debug_config.acls_enabled {
        return Ok(());
    }
    let namespaces = cluster.get(nomad::namespaces()).map_or(&[][..], Vec::as_slice);
    let methods = [true, false].map(|it| Client::assumed(cluster).consul_method(it));
    let mut binding = Binding::default();
    for method in methods.into_iter().unique() {
        if cluster.find(consul::auth_method(method))?.is_none() {
            cluster.get(consul::auth_methods()).ok();
        }
        let rules = cluster.get(consul::binding_rules(method))?;
        for (rule, namespace) in rules.iter().cartesian_product(namespaces) {
            let name = rule.bind_name.replace("${value.nomad_namespace}", &namespace.name);
            if !name.contains("${") {
                binding.add(cluster, &rule.bind_type, &name.to_lowercase()).ok();
            }
        }
    }
    binding.policies.iter().for_each(|name| drop(cluster.find(consul::policy(name))));
    Ok(())
}
