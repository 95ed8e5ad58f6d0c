//! The cause and the fix of each refusal that the settings of Consul or Vault show.

use super::attempt::Attempt;
use super::steps::ROLE;
use crate::finding::Block;
use crate::model::login::{Refusal, RoleSource, Setting};
use crate::rules::identity::{consul_steps, nomad_steps};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;

impl<'a> Attempt<'a> {
    pub fn explain(self, fault: Fault, refusal: Refusal) -> Fault {
        let (product, method) = (self.login.product, self.method);
        let config = vault::auth_config(method);
        match refusal {
            Refusal::AclsOff => self.acls_off(fault),
            Refusal::NoMethod { existing } => self.no_method(fault, &existing),
            Refusal::Unconfigured { roles } => self.unconfigured(fault, &roles),
            Refusal::WrongType(it) => showing(fault, &it)
                .cause(format!("{} does not accept a JWT, because of its {}", it.owner, it.name))
                .fix(Risk::Safe, format!("use {} jwt for {}", it.name, it.owner))
                .with(it.role.as_ref(), |fault, _| fault.steps(self.set(&it, "jwt"))),
            Refusal::KeysUnreachable(it) => showing(fault, &it)
                .cause(format!(
                    "{product}'s servers cannot fetch Nomad's public keys from {}",
                    list(&it.values)
                ))
                .fix(
                    Risk::Safe,
                    format!(
                        "set {} of {} to an address of Nomad that {product}'s servers can reach",
                        it.name, it.owner
                    ),
                )
                .steps(self.fetch_keys_from_nomad(&it)),
            Refusal::KeysUntrusted { keys, ca_setting } => self.untrusted(fault, &keys, ca_setting),
            Refusal::NoExpiry(it) => self.no_expiry(fault, &it),
            Refusal::WrongKeys(it) => showing(fault, &it)
                .cause(format!(
                    "{} of {} does not give the key with which Nomad signs identities now",
                    it.name, it.owner
                ))
                .fix(
                    Risk::Safe,
                    format!(
                        "make {} fetch its keys from /.well-known/jwks.json of this Nomad cluster. \
                         A copy of the keys stops working when Nomad rotates its key",
                        it.owner
                    ),
                )
                .steps(self.fetch_keys_from_nomad(&it)),
            Refusal::Algorithm(it) => showing(fault, &it)
                .cause(format!("Nomad signs with RS256, which {} does not accept", it.owner))
                .fix(Risk::Safe, format!("add RS256 to {} of {}", it.name, it.owner))
                .steps(self.extend(&it, &["RS256"])),
            Refusal::Issuer { setting, signed } => self.issuer(fault, &setting, signed.as_deref()),
            Refusal::Audience(it) => self.audience(fault, &it),
            Refusal::Claim { setting, claim, value } => {
                self.bound_claim(fault, &setting, &claim, value)
            }
            Refusal::NoClaim(it) => self.no_claim(fault, &it),
            Refusal::Address(it) => showing(fault, &it)
                .cause(format!("the node's address is not in {} of {}", it.name, it.owner))
                .fix(Risk::Safe, format!("add the node's network to {} of {}", it.name, it.owner))
                .with(self.node_address(), |fault, own| fault.steps(self.extend(&it, &[own])))
                .likely(),
            Refusal::Unmapped(claim) => unmapped(fault, method, &claim),
            Refusal::NoRule { selectors } => self.no_rule(fault, &selectors),
            Refusal::NoTarget { kind, name } => self.no_target(fault, &kind, &name),
            Refusal::InvalidName(name) => fault
                .cause(format!(
                    "a binding rule of auth method \"{method}\" gives the name \"{name}\". Consul \
                     accepts only lower-case letters, digits, - and _ in this name"
                ))
                .seen(consul::binding_rules(method), format!("a BindName becomes \"{name}\""))
                .fix(
                    Risk::RestartsTasks,
                    format!("rename the {}, or change the rule's BindName", self.login.noun()),
                ),
            Refusal::NoRoleNamed { existing } => self
                .name_role(fault, &existing)
                .cause(format!(
                    "the task's vault block names no role, and auth method \"{method}\" has no \
                     default_role"
                ))
                .seen(config, "default_role is not set")
                .fix(Risk::Safe, "set role in the task's vault block, or set default_role"),
            Refusal::NoRole { name, named_by, existing, default } => {
                self.no_role(fault, &name, named_by, &existing, default.as_deref())
            }
        }
    }

    fn no_method(self, fault: Fault, existing: &[String]) -> Fault {
        let (product, method, setting) = (self.login.product, self.method, self.client_setting());
        let source = match self.is_vault() {
            true => vault::auth_methods().to_string(),
            false => consul::auth_method(method).to_string(),
        };
        let fault = fault
            .cause(format!(
                "{product} has no auth method \"{method}\", which the client's {setting} names"
            ))
            .same_cause(("no auth method", method))
            .seen(source, format!("not found. Other auth methods: {}", list(existing)));
        let fix = match nomad_steps::closest_method(method, existing) {
            None => format!(
                "if {product} has no auth method for Nomad under another name, create one with \
                 `nomad setup {}`. Make {setting} name that auth method",
                product.program()
            ),
            Some(other) => format!(
                "set {setting} to an auth method that exists, such as \"{other}\", and restart the \
                 client. Or create auth method \"{method}\""
            ),
        };
        let steps =
            nomad_steps::provide_method(self.cluster, self.client, (product, method), existing);
        fault.fix(Risk::Safe, fix).steps(steps)
    }

    fn unconfigured(self, fault: Fault, roles: &[String]) -> Fault {
        let method = self.method;
        let block = self.login.task.and_then(|task| task.vault.as_ref());
        let default = block.is_some_and(|it| it.role.is_empty()).then(|| only_role(roles));
        let words = [
            format!("auth/{method}/config"),
            format!("jwks_url={}", nomad_steps::jwks_url(self.cluster)),
        ];
        let words = words.into_iter().chain(default.map(|role| format!("default_role={role}")));
        let write =
            Step::run(Risk::Safe, ["vault".into(), "write".into()].into_iter().chain(words));
        fault
            .cause(format!("Vault's auth method \"{method}\" is enabled, but has no config"))
            .seen(vault::auth_config(method), "not found")
            .fix(Risk::Safe, "write the auth method's config, with Nomad's JWKS URL")
            .step(nomad_steps::with_jwks_blank(write).blank_if_used(ROLE, any_role(roles)))
    }

    fn node_address(self) -> Option<&'a str> {
        let node = self.cluster.node_stub(&self.client.node?.id).ok()??;
        Some(&node.address)
    }

    fn untrusted(self, fault: Fault, keys: &Setting, ca_setting: &str) -> Fault {
        let (product, Setting { owner, name, values, .. }) = (self.login.product, keys);
        showing(fault, keys)
            .cause(format!(
                "{product} cannot fetch Nomad's public keys, because it does not accept the \
                 certificate of {} with {ca_setting} of {owner}",
                list(values)
            ))
            .fix(
                Risk::Safe,
                format!(
                    "set {ca_setting} of {owner} to the CA of that certificate, and use a name \
                     from the certificate in {name}"
                ),
            )
            .steps(self.trust(ca_setting))
    }

    fn no_expiry(self, fault: Fault, setting: &Setting) -> Fault {
        let (product, Setting { owner, name, .. }) = (self.login.product, setting);
        self.with_ttl(showing(fault, setting)).cause(format!(
            "the identity has no ttl, and so no expiry time. Because of {name} of {owner}, \
                 {product} takes such an identity for expired"
        ))
    }

    pub fn with_ttl(self, fault: Fault) -> Fault {
        self.give_ttl(fault.fix(Risk::Safe, self.change_identity("ttl = \"1h\"")))
    }

    fn change_identity(self, setting: &str) -> String {
        let default = match () {
            _ if self.is_vault() => "vault.default_identity",
            _ if self.login.is_service() => "consul.service_identity",
            _ => "consul.task_identity",
        };
        format!(
            "set {setting} in the job's identity block or in the servers' {default}, and submit \
             the job again"
        )
    }

    fn audience(self, fault: Fault, setting: &Setting) -> Fault {
        let (offered, Setting { owner, name, values, .. }) =
            (list(&self.login.identity.audience), setting);
        let set_audience =
            values.first().map(|accepted| self.change_identity(&format!("aud = [\"{accepted}\"]")));
        if let Some(fix) = set_audience.as_ref().filter(|_| self.login.identity.audience.is_empty())
        {
            let cause = format!("the identity has no audience, and {name} of {owner} requires one");
            return showing(fault, setting).cause(cause).fix(Risk::RestartsTasks, fix);
        }
        let other_way = set_audience.map(|fix| format!(". Or {fix}")).unwrap_or_default();
        showing(fault, setting)
            .cause(format!(
                "the identity has the audience {offered}, which is not in {name} of {owner}"
            ))
            .fix(Risk::Safe, format!("add {offered} to {name} of {owner}{other_way}"))
            .steps(self.extend(setting, &self.login.identity.audience))
    }

    fn no_rule(self, fault: Fault, selectors: &[String]) -> Fault {
        let selectors = list(selectors.iter().map(|selector| format!("`{selector}`")));
        fault
            .cause(format!(
                "no binding rule of auth method \"{}\" selects the {}. Consul refuses a login that \
                 binds nothing",
                self.method,
                self.login.noun()
            ))
            .seen(consul::binding_rules(self.method), format!("selectors: {selectors}"))
            .fix(Risk::Safe, "add a binding rule, or correct a rule's selector")
            .steps(self.bind())
    }

    fn no_target(self, fault: Fault, kind: &str, name: &str) -> Fault {
        let source = match kind {
            "role" => consul::role(name).to_string(),
            _ => consul::policy(name).to_string(),
        };
        fault
            .cause(format!(
                "a binding rule of auth method \"{}\" names the {kind} \"{name}\", which does not \
                 exist. Consul refuses a login that binds nothing",
                self.method
            ))
            .seen(source, "not found")
            .fix(Risk::Safe, format!("create the {kind}, and allow what the workload needs"))
            .steps(self.create(kind, name))
    }

    fn name_role(self, fault: Fault, existing: &[String]) -> Fault {
        self.choose_role(fault, RoleSource::Job, only_role(existing), &any_role(existing))
    }

    /// `default` is the role that a login gets if it names none.
    fn no_role(
        self,
        fault: Fault,
        name: &str,
        named_by: RoleSource,
        existing: &[String],
        default: Option<&str>,
    ) -> Fault {
        let (method, setting) = (self.method, role_setting(named_by));
        let meant = nearest(name, existing.iter().map(String::as_str));
        let fault = self
            .show_role_setting(fault, named_by)
            .cause(format!(
                "{setting} is \"{name}\", but auth method \"{method}\" has no such role"
            ))
            .seen(vault::roles(method), format!("roles: {}", list(existing)));
        if let (None, RoleSource::Client, Some(default)) = (meant, named_by, default) {
            let fix = format!(
                "remove {setting} and restart the client, so that tasks get the default role \
                 \"{default}\". Or create role \"{name}\""
            );
            return fault.fix(Risk::Safe, fix).steps(self.set_client_role(None));
        }
        if existing.is_empty() {
            return fault.fix(Risk::Safe, format!("create role \"{name}\""));
        }
        let role = meant.unwrap_or_else(|| only_role(existing));
        let fix = match role {
            ROLE => format!("change {setting} to a role that exists, or create role \"{name}\""),
            _ => format!("change {setting} to \"{role}\", or create role \"{name}\""),
        };
        let fault =
            self.choose_role(fault.fix(Risk::Safe, fix), named_by, role, &any_role(existing));
        if named_by == RoleSource::Job { fault.underlining(name, meant) } else { fault }
    }

    fn acls_off(self, fault: Fault) -> Fault {
        let fault = fault
            .cause(
                "the job has a workload identity, but Consul refuses every login while ACLs are \
                 off",
            )
            .seen(consul::agent(), "ACLs are off");
        let fix = "if Consul should have ACLs, set acl.enabled on its servers. Otherwise remove \
            the identity from the job. If the job's file has none, remove service_identity and \
            task_identity from the servers' consul block, and restart the servers";
        nomad_steps::rewrite(fault, self.login.group.job, fix)
    }

    fn issuer(self, fault: Fault, setting: &Setting, signed: Option<&str>) -> Fault {
        let (Setting { owner, name, .. }, bound) = (setting, list(&setting.values));
        let actual = match signed {
            Some("") => "is not set".to_owned(),
            Some(other) => format!("is {other}"),
            None => "differs".to_owned(),
        };
        let (change, steps) = match signed.filter(|signed| !signed.is_empty()) {
            // Consul would also fetch the keys from the issuer's URL, which may lead nowhere.
            _ if *name == "OIDCDiscoveryURL" => (
                format!("replace {name} of {owner} with a JWKSURL"),
                self.fetch_keys_from_nomad(setting),
            ),
            Some(signed) => {
                (format!("set {name} of {owner} to {signed}"), self.set(setting, signed))
            }
            None => (format!("remove {name} from {owner}"), self.set(setting, "")),
        };
        showing(fault, setting)
            .with(signed, |fault, _| fault.seen(nomad::agent(), format!("oidc_issuer {actual}")))
            .cause(format!(
                "{owner} requires the issuer {bound}, but server.oidc_issuer of Nomad's servers \
                 {actual}"
            ))
            .fix(
                Risk::Safe,
                format!("{change}. Or set server.oidc_issuer to {bound}, and restart the servers"),
            )
            .steps(steps)
    }

    fn bound_claim(
        self,
        fault: Fault,
        setting: &Setting,
        claim: &str,
        value: Option<String>,
    ) -> Fault {
        let (Setting { owner, name, source, .. }, bound) = (setting, setting.values.join(" or "));
        let (actual, change, edit) = match value {
            Some(value) => (
                format!("the identity has \"{value}\""),
                format!("allow \"{value}\" in {name} of {owner}"),
                Edit::set(json!({*name: {claim: ([&setting.values[..], &[value]].concat())}})),
            ),
            None => {
                let mut edit = Edit::remove();
                edit.blocks = [*name, claim].map(Block::of_key).into();
                let change = format!("remove {claim} from {name} of {owner}");
                ("the identity has no such claim".to_owned(), change, edit)
            }
        };
        // A role has only one bound_subject, so a new value would shut out another task.
        let steps = (*name == "bound_claims").then(|| self.edit(setting.role.as_deref(), edit));
        fault
            .seen(source, format!("{name}: {claim} must be {bound}"))
            .cause(format!("{owner} requires the claim {claim} to be {bound}, but {actual}"))
            .fix(
                Risk::MayInterrupt,
                format!("if the task should have this role, {change}. Or give it another role"),
            )
            .with(self.login.task.filter(|_| steps.is_none()), |fault, task| {
                let group = self.login.group;
                let path = format!("{}/Tasks/{}", group.path(), task.name);
                let edit =
                    Step::edit_job(group.job, &path, Edit::set(json!({"vault": {"role": ROLE}})));
                fault.step_in_job(
                    group.job,
                    edit.blank(ROLE, "another role, which accepts the task"),
                )
            })
            .steps(steps.into_iter().flatten())
    }

    fn no_claim(self, fault: Fault, setting: &Setting) -> Fault {
        let (Setting { owner, name, .. }, claim) = (setting, list(&setting.values));
        let (fix, settings) = match *name {
            "user_claim" => (
                "set user_claim to /nomad_job_id and user_claim_json_pointer to true",
                json!({"user_claim": "/nomad_job_id", "user_claim_json_pointer": true}),
            ),
            _ => ("remove groups_claim", json!({"groups_claim": ""})),
        };
        showing(fault, setting)
            .cause(format!(
                "{name} of {owner} is {claim}, but the identity has no claim of that name"
            ))
            .fix(Risk::Safe, format!("in {owner}, {fix}"))
            .steps(self.edit(setting.role.as_deref(), Edit::set(settings)))
    }
}

pub fn role_setting(source: RoleSource) -> &'static str {
    match source {
        RoleSource::Job => "role in the task's vault block",
        RoleSource::Client => "the client's vault.create_from_role",
        RoleSource::Method => "the auth method's default_role",
    }
}

/// Among several roles, only the operator can choose.
fn only_role(existing: &[String]) -> &str {
    if let [only] = existing { only } else { ROLE }
}

fn any_role(existing: &[String]) -> String {
    match existing {
        [] => "the name of a role for the task".to_owned(),
        _ => format!("one of {}", list(existing)),
    }
}

fn showing(fault: Fault, setting: &Setting) -> Fault {
    let text = match setting.values.is_empty() {
        true if setting.name.to_lowercase().ends_with("keys") => format!("{} is set", setting.name),
        true => format!("{} is empty", setting.name),
        false => format!("{} is {}", setting.name, list(&setting.values)),
    };
    fault.seen(&setting.source, text)
}

fn unmapped(fault: Fault, method: &str, claim: &str) -> Fault {
    fault
        .cause(format!(
            "a binding rule uses {claim}, which is not in ClaimMappings of auth method \"{method}\""
        ))
        .seen(consul::auth_method(method), format!("ClaimMappings does not have {claim}"))
        .fix(
            Risk::Safe,
            format!("map {claim} to itself in ClaimMappings of auth method \"{method}\""),
        )
        .steps(consul_steps::map_claim(method, claim))
}
