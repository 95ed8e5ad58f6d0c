//! What a failed login's event shows, when the settings of Consul or Vault show no cause.

use super::attempt::Attempt;
use super::causes::role_setting;
use super::steps::ROLE;
use crate::model::login::RoleSource;
use crate::parse::error::ErrorKind::*;
use crate::parse::error::{Error, Part};
use crate::rules::prelude::*;

/// Whether Consul or Vault has judged the identity, so that only a change can help.
pub fn is_about_settings(error: &Error) -> bool {
    let kinds = [AudienceRefused, IssuerRefused, ClaimRefused, SignatureRefused, NoSuchRole];
    error.is_any(&kinds)
        || error.is(InvalidBindName)
        || (error.status() == Some(403) && error.is(PermissionDenied))
}

pub fn explain(fault: Fault, attempt: Attempt, error: &Error) -> Fault {
    let (product, method) = (attempt.login.product, attempt.method);
    let named = error.parts(Part::Name).last().map(|name| format!(" \"{name}\""));
    let named = named.unwrap_or_default();
    let setting = |consul: &str, vault: &str, vault_owner: &str| match attempt.is_vault() {
        true => format!("{vault} of {vault_owner}"),
        false => format!("{consul} of the auth method"),
    };
    let keys = setting("JWKSURL", "jwks_url", "the auth method");
    let (cause, fix) = match () {
        _ if error.is(JwksUnreachable) && error.is(BadCertificate) => (
            format!("{product} does not accept the certificate at the URL of Nomad's public keys"),
            format!(
                "set {} to the CA of that certificate",
                setting("JWKSCACert", "jwks_ca_pem", "the auth method")
            ),
        ),
        _ if error.is(JwksUnreachable) => (
            format!("{product}'s servers cannot fetch Nomad's public keys"),
            format!("set {keys} to an address of Nomad that {product}'s servers can reach"),
        ),
        _ if error.is(SignatureRefused) => (
            format!("auth method \"{method}\" does not have the key with which Nomad signs"),
            format!("set {keys} to /.well-known/jwks.json of this Nomad cluster"),
        ),
        _ if error.is(AudienceRefused) => {
            let audience = list(&attempt.login.identity.audience);
            let setting = setting("BoundAudiences", "bound_audiences", "the task's role");
            (
                format!("the identity has the audience {audience}, which is not in {setting}"),
                format!("add {audience} to {setting}, or change aud in the identity"),
            )
        }
        _ if error.is(IssuerRefused) => {
            let setting = setting("BoundIssuer", "bound_issuer", "the auth method");
            (
                format!("{setting} differs from server.oidc_issuer of Nomad's servers"),
                format!("remove {setting}, or set it to the servers' oidc_issuer"),
            )
        }
        _ if error.is(ClaimRefused) => (
            format!("the task's role in Vault does not accept the identity's claim{named}"),
            "correct bound_claims, bound_subject or user_claim of the role".to_owned(),
        ),
        _ if error.is(NoSuchRole) => return no_role(fault, attempt, &named),
        _ => return without_setting(fault, attempt, error),
    };
    with_next_command(fault.cause(cause).fix(Risk::MayInterrupt, fix), attempt)
}

/// The job and the client's config show which setting names the role.
fn no_role(fault: Fault, attempt: Attempt, named: &str) -> Fault {
    let (method, block) = (attempt.method, attempt.login.task.and_then(|it| it.vault.as_ref()));
    let of_client = attempt.client.vault().and_then(|link| link.role.as_ref());
    let source = match () {
        _ if block.is_some_and(|block| !block.role.is_empty()) => Some(RoleSource::Job),
        _ if !attempt.client.is_exact => None,
        _ if of_client.is_some_and(|role| !role.is_empty()) => Some(RoleSource::Client),
        _ => Some(RoleSource::Method),
    };
    let either = "the client's vault.create_from_role or the auth method's default_role";
    let setting = source.map_or(either, role_setting);
    let fault = fault
        .cause(format!("auth method \"{method}\" does not have the role{named}"))
        .fix(Risk::Safe, format!("change {setting} to a role that exists, or create the role"));
    with_next_command(fault, attempt).with(source, |fault, source| {
        let fault = attempt.show_role_setting(fault, source);
        attempt.choose_role(fault, source, ROLE, "a role from that list")
    })
}

fn without_setting(fault: Fault, attempt: Attempt, error: &Error) -> Fault {
    let (product, method) = (attempt.login.product, attempt.method);
    let fault = match () {
        _ if error.is(IdentityExpired) && attempt.login.identity.ttl == Some(0) => attempt
            .with_ttl(fault)
            .cause(format!("the identity has no ttl, and {product} takes it for expired")),
        _ if error.is_any(&[IdentityExpired, IdentityNotYetValid]) => fault
            .cause(format!("by {product}'s clock, the identity has expired or is not valid yet"))
            .fix(Risk::Safe, format!("synchronise the clocks of Nomad's and {product}'s servers")),
        _ if attempt.is_vault() && error.status() == Some(403) => {
            fault.cause(format!("Vault has no auth method \"{method}\"")).fix(
                Risk::RestartsClient,
                format!("enable the auth method, or correct {}", attempt.client_setting()),
            )
        }
        _ if error.status() == Some(403) && error.is(PermissionDenied) => fault
            .cause(format!(
                "no binding rule of auth method \"{method}\" gives the identity a service, or a \
                 role that exists"
            ))
            .fix(Risk::Safe, "add the binding rule, or create the role that the rule names"),
        _ => fault
            .cause_not_found(
                format!("the login with auth method \"{method}\" fails"),
                ["a refused audience, issuer, claim or signature", "an expired identity"],
            )
            .fix(Risk::Safe, "compare the auth method with the error in the task's event"),
    };
    with_next_command(fault.likely(), attempt)
}

/// For a failed login that the settings of today would accept.
pub fn accepted_now(fault: Fault, attempt: Attempt) -> Fault {
    let known = format!(
        "the last login was refused. The settings of auth method \"{}\" may have changed since",
        attempt.method
    );
    let checked = ["a missing auth method or role", "the identity's audience", "its claims"];
    let fault = fault
        .cause_not_found(known, checked)
        .fix(Risk::Safe, "wait for the next attempt. If that fails too, read the auth method")
        .likely();
    with_next_command(fault, attempt)
}

fn with_next_command(fault: Fault, attempt: Attempt) -> Fault {
    let method = attempt.method;
    match attempt.is_vault() {
        true => fault.look(["vault", "list", &format!("auth/{method}/role")]),
        false => fault
            .look(["consul", "acl", "auth-method", "read", &format!("-name={method}")])
            .look(["consul", "acl", "binding-rule", "list", &format!("-method={method}")]),
    }
}
