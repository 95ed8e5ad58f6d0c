//! The cause and the fix of each refusal that the settings of Consul or Vault show.

use crate::model::login::{Client, Login, Refusal, RoleSource, Setting};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::endpoints::vault;

/// A login with one auth method.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub login: &'a Login<'a>,
    pub method: &'a str,
}

impl<'a> Attempt<'a> {
    pub fn by(login: &'a Login<'a>, client: Client<'a>) -> Self {
        let method = match login.product {
            Product::Vault => client.vault_method(),
            _ => client.consul_method(login.is_service()),
        };
        Self { login, method }
    }

    pub fn is_vault(self) -> bool {
        self.login.product == Product::Vault
    }

    /// The setting of a Nomad client that names the auth method.
    pub fn client_setting(self) -> String {
        match self.is_vault() {
            true => "vault.jwt_auth_backend_path".to_owned(),
            false => format!("consul.{}_auth_method", self.login.noun()),
        }
    }

    pub fn explain(self, fault: Fault, refusal: Refusal) -> Fault {
        let (product, method) = (self.login.product, self.method);
        let config = vault::auth_config(method);
        match refusal {
            Refusal::AclsOff => acls_off(fault),
            Refusal::NoMethod { existing } => self.no_method(fault, &existing),
            Refusal::Unconfigured => fault
                .cause(format!("Vault's auth method \"{method}\" is enabled, but has no config"))
                .seen(config, "not found")
                .fix(Risk::Safe, "write the auth method's config, with Nomad's JWKS URL")
                .command(["vault", "write", &format!("auth/{method}/config"), "jwks_url=URL"]),
            Refusal::WrongType(it) => showing(fault, &it)
                .cause(format!("{} does not accept a JWT, because of its {}", it.owner, it.name))
                .fix(Risk::Safe, format!("use {} jwt for {}", it.name, it.owner)),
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
                ),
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
                ),
            Refusal::Algorithm(it) => showing(fault, &it)
                .cause(format!("Nomad signs with RS256, which {} does not accept", it.owner))
                .fix(Risk::Safe, format!("add RS256 to {} of {}", it.name, it.owner)),
            Refusal::Issuer { setting, signed } => issuer(fault, &setting, signed.as_deref()),
            Refusal::Audience(it) => self.audience(fault, &it),
            Refusal::Claim { setting, claim, value } => bound_claim(fault, &setting, &claim, value),
            Refusal::NoClaim(it) => no_claim(fault, &it),
            Refusal::Address(it) => showing(fault, &it)
                .cause(format!("the node's address is not in {} of {}", it.name, it.owner))
                .fix(Risk::Safe, format!("add the node's network to {} of {}", it.name, it.owner))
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
            Refusal::NoRoleNamed => fault
                .cause(format!(
                    "the task's vault block names no role, and auth method \"{method}\" has no \
                     default_role"
                ))
                .seen(config, "default_role is not set")
                .fix(Risk::RestartsTasks, "set role in the task's vault block"),
            Refusal::NoRole { name, named_by, existing } => {
                self.no_role(fault, &name, named_by, &existing)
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
        match existing {
            [] => fault
                .fix(Risk::Safe, format!("create the auth method, or correct {setting}"))
                .command(["nomad", "setup", product.program()]),
            _ => fault.fix(
                Risk::RestartsClient,
                format!(
                    "set {setting} to an auth method that exists, such as \"{}\", and restart the \
                     client. Or create auth method \"{method}\"",
                    nearest(method, existing.iter().map(String::as_str)).unwrap_or(&existing[0])
                ),
            ),
        }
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
    }

    fn no_expiry(self, fault: Fault, setting: &Setting) -> Fault {
        let (product, Setting { owner, name, .. }) = (self.login.product, setting);
        showing(fault, setting)
            .cause(format!(
                "the identity has no ttl, and so no expiry time. Because of {name} of {owner}, \
                 {product} takes such an identity for expired"
            ))
            .fix(Risk::RestartsTasks, self.change_identity("ttl = \"1h\""))
    }

    pub fn change_identity(self, setting: &str) -> String {
        let default = match self.is_vault() {
            true => "vault.default_identity",
            false => "consul.service_identity and consul.task_identity",
        };
        format!(
            "set {setting} in the job's identity block or in the servers' {default}, and submit \
             the job again"
        )
    }

    fn audience(self, fault: Fault, setting: &Setting) -> Fault {
        let (offered, Setting { owner, name, values, .. }) =
            (list(&self.login.identity.audience), setting);
        let fault = showing(fault, setting).cause(format!(
            "the identity has the audience {offered}, which is not in {name} of {owner}"
        ));
        let add = format!("add {offered} to {name} of {owner}");
        match values.first() {
            None => fault.fix(Risk::Safe, add),
            Some(accepted) => {
                let change = self.change_identity(&format!("aud = [\"{accepted}\"]"));
                fault.fix(Risk::RestartsTasks, format!("{change}. Or {add}"))
            }
        }
    }

    fn no_rule(self, fault: Fault, selectors: &[String]) -> Fault {
        let (kind, name, selector) = match self.login.is_service() {
            true => ("service", "${value.nomad_service}", "\"nomad_service\" in value"),
            false => {
                ("role", "nomad-${value.nomad_namespace}-tasks", "\"nomad_service\" not in value")
            }
        };
        let flags = [
            format!("-method={}", self.method),
            format!("-bind-type={kind}"),
            format!("-bind-name={name}"),
            format!("-selector={selector}"),
        ];
        let create = ["consul", "acl", "binding-rule", "create"].map(String::from);
        let selectors = list(selectors.iter().map(|selector| format!("`{selector}`")));
        fault
            .cause(format!(
                "no binding rule of auth method \"{}\" selects the {}. Consul refuses a login that \
                 binds nothing",
                self.method,
                self.login.noun()
            ))
            .seen(consul::binding_rules(self.method), format!("selectors: {selectors}"))
            .fix(Risk::Safe, "correct a rule's selector, or add a binding rule")
            .command(create.into_iter().chain(flags))
    }

    fn no_target(self, fault: Fault, kind: &str, name: &str) -> Fault {
        let (source, content) = match kind {
            "role" => (consul::role(name).to_string(), "-policy-name=POLICY"),
            _ => (consul::policy(name).to_string(), "-rules=@FILE"),
        };
        fault
            .cause(format!(
                "a binding rule of auth method \"{}\" names the {kind} \"{name}\", which does not \
                 exist. Consul refuses a login that binds nothing",
                self.method
            ))
            .seen(source, "not found")
            .fix(Risk::Safe, format!("create the {kind}, and allow what the workload needs"))
            .command(["consul", "acl", kind, "create", &format!("-name={name}"), content])
    }

    fn no_role(self, fault: Fault, name: &str, named_by: RoleSource, existing: &[String]) -> Fault {
        let method = self.method;
        let (setting, risk) = match named_by {
            RoleSource::Job => ("role in the task's vault block", Risk::RestartsTasks),
            RoleSource::Client => ("the client's vault.create_from_role", Risk::RestartsClient),
            RoleSource::Method => ("the auth method's default_role", Risk::Safe),
        };
        let meant = nearest(name, existing.iter().map(String::as_str));
        let fix = match (meant, named_by) {
            (Some(meant), _) => format!("change {setting} to \"{meant}\""),
            (None, RoleSource::Client) => {
                format!("remove {setting} and restart the client, or create the role")
            }
            (None, _) => format!("create the role, or change {setting}"),
        };
        let fault = fault
            .cause(format!(
                "{setting} is \"{name}\", but auth method \"{method}\" has no such role"
            ))
            .seen(vault::roles(method), format!("roles: {}", list(existing)))
            .fix(risk, fix);
        if named_by == RoleSource::Job { fault.underlining(name, meant) } else { fault }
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

fn acls_off(fault: Fault) -> Fault {
    fault
        .cause("the job has a workload identity, but Consul refuses every login while ACLs are off")
        .seen(consul::agent(), "ACLs are off")
        .fix_steps(
            Risk::MayInterrupt,
            [
                "remove the identity from the job, or remove service_identity and task_identity \
                 from the servers' consul block",
                "submit the job again",
            ],
        )
}

fn issuer(fault: Fault, setting: &Setting, signed: Option<&str>) -> Fault {
    let (Setting { owner, name, .. }, bound) = (setting, list(&setting.values));
    let actual = match signed {
        Some("") => "is not set".to_owned(),
        Some(other) => format!("is {other}"),
        None => "differs".to_owned(),
    };
    let change = match signed.filter(|signed| !signed.is_empty()) {
        Some(signed) => format!("set {name} of {owner} to {signed}"),
        None => format!("remove {name} from {owner}"),
    };
    showing(fault, setting)
        .with(signed, |fault, _| fault.seen(nomad::agent(), format!("oidc_issuer {actual}")))
        .cause(format!(
            "{owner} requires the issuer {bound}, but server.oidc_issuer of Nomad's servers \
             {actual}"
        ))
        .fix(
            Risk::MayInterrupt,
            format!("{change}. Or set server.oidc_issuer to {bound}, and restart the servers"),
        )
}

fn bound_claim(fault: Fault, setting: &Setting, claim: &str, value: Option<String>) -> Fault {
    let (Setting { owner, name, source, .. }, bound) = (setting, setting.values.join(" or "));
    let (actual, fix) = match value {
        Some(value) => (
            format!("the identity has \"{value}\""),
            format!("allow \"{value}\" in {name} of {owner}, or give the task another role"),
        ),
        None => (
            "the identity has no such claim".to_owned(),
            format!("remove {claim} from {name} of {owner}, or give the task another role"),
        ),
    };
    fault
        .seen(source, format!("{name}: {claim} must be {bound}"))
        .cause(format!("{owner} requires the claim {claim} to be {bound}, but {actual}"))
        .fix(Risk::Safe, fix)
}

fn no_claim(fault: Fault, setting: &Setting) -> Fault {
    let (Setting { owner, name, .. }, claim) = (setting, list(&setting.values));
    let fix = match *name {
        "user_claim" => "set user_claim to /nomad_job_id and user_claim_json_pointer to true",
        _ => "remove groups_claim",
    };
    showing(fault, setting)
        .cause(format!("{name} of {owner} is {claim}, but the identity has no claim of that name"))
        .fix(Risk::Safe, format!("in {owner}, {fix}"))
}

fn unmapped(fault: Fault, method: &str, claim: &str) -> Fault {
    fault
        .cause(format!(
            "a binding rule uses {claim}, which is not in ClaimMappings of auth method \"{method}\""
        ))
        .seen(consul::auth_method(method), format!("ClaimMappings does not have {claim}"))
        .fix(
            Risk::Safe,
            format!("add \"{claim}\": \"{claim}\" to ClaimMappings of auth method \"{method}\""),
        )
}
