//! What a failed login's event shows, when the settings of Consul or Vault show no cause.

use super::causes::Attempt;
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
        _ if error.is(NoSuchRole) => {
            let block = attempt.login.task.and_then(|task| task.vault.as_ref());
            let setting = match block.filter(|block| !block.role.is_empty()) {
                Some(_) => "role in the task's vault block",
                None => "the client's vault.create_from_role or the auth method's default_role",
            };
            (
                format!("auth method \"{method}\" does not have the role{named}"),
                format!("create the role, or correct {setting}"),
            )
        }
        _ => return without_setting(fault, attempt, error),
    };
    with_next_command(fault.cause(cause).fix(Risk::Safe, fix), attempt)
}

fn without_setting(fault: Fault, attempt: Attempt, error: &Error) -> Fault {
    let (product, method) = (attempt.login.product, attempt.method);
    let fault = match () {
        _ if error.is(IdentityExpired) && attempt.login.identity.ttl == Some(0) => fault
            .cause(format!("the identity has no ttl, and {product} takes it for expired"))
            .fix(Risk::RestartsTasks, attempt.change_identity("ttl = \"1h\"")),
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
        true => fault.command(["vault", "list", &format!("auth/{method}/role")]),
        false => fault
            .command(["consul", "acl", "auth-method", "read", &format!("-name={method}")])
            .command(["consul", "acl", "binding-rule", "list", &format!("-method={method}")]),
    }
}
