//! The cause and the fix of a template's request that Vault does not answer.

use itertools::Itertools;

use super::pointing::correcting;
use crate::model::login::{Denial, VaultRole};
use crate::model::query::Call;
use crate::model::vault::SecretRequest;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;

/// The engines that every Vault has.
const BUILT_IN: [&str; 3] = ["sys/", "identity/", "cubbyhole/"];
const RULED_OUT: [&str; 3] =
    ["a refused login", "a missing secrets engine", "a policy that denies the path now"];

pub fn no_engine(fault: Fault, call: &Call, engines: &[String]) -> Fault {
    let written = call.target.name.trim_start_matches('/').split('/').next().unwrap_or_default();
    let engines = engines.iter().filter(|engine| !BUILT_IN.contains(&engine.as_str()));
    let engines = engines.map(|engine| engine.trim_end_matches('/')).collect_vec();
    let meant = nearest(written, engines.iter().copied());
    fault
        .cause(format!("Vault has no secrets engine at {written}/"))
        .seen(vault::mounts(), format!("secrets engines: {}", list(&engines)))
        .with(meant, |fault, meant| correcting(fault, call, written, meant))
        .fix(
            Risk::RestartsTasks,
            format!(
                "start the template's path with a secrets engine that exists: {}",
                meant.map_or_else(|| list(&engines), str::to_owned)
            ),
        )
}

pub fn denied(fault: Fault, role: &VaultRole, request: &SecretRequest, denial: Denial) -> Fault {
    let (path, capability) = (&request.path, request.capabilities[0]);
    let block = format!("path \"{path}\" {{ capabilities = [\"{capability}\"] }}");
    let (name, policies) = (&role.name, &role.role.token_policies);
    // Only a login updates the metadata that a policy sees.
    let risk =
        if matches!(denial, Denial::Unmapped(..)) { Risk::RestartsTasks } else { Risk::Safe };
    let (shown, cause, fix) = match denial {
        Denial::Rule(rule) => (
            rule.clone(),
            format!(
                "the rule for \"{}\" in policy \"{}\" matches {path} best, and does not allow \
                 {capability}",
                rule.pattern, rule.policy
            ),
            format!("allow {capability} in that rule, or add a more exact rule: {block}"),
        ),
        Denial::WithoutData(rule) => {
            let mount = &request.mount;
            let whole = rule.pattern.replacen(mount, &format!("{mount}data/"), 1);
            let cause = format!(
                "{mount} is KV version 2, so the template asks for {path}. Policy \"{}\" allows \
                 \"{}\", which does not have data/",
                rule.policy, rule.pattern
            );
            let fix = match whole == rule.pattern {
                true => format!("add this to policy \"{}\": {block}", rule.policy),
                false => format!("in policy \"{}\", change the path to \"{whole}\"", rule.policy),
            };
            (rule, cause, fix)
        }
        Denial::OtherAccessor(rule, written) => (
            rule.clone(),
            format!(
                "policy \"{}\" names the accessor {written}, but auth method \"{}\" has the \
                 accessor {}. Vault skips such a rule",
                rule.policy, role.method, role.mount.accessor
            ),
            format!(
                "in policy \"{}\", replace {written} with {}",
                rule.policy, role.mount.accessor
            ),
        ),
        Denial::Unmapped(rule, key) => (
            rule.clone(),
            format!(
                "policy \"{}\" uses the metadata {key}, which is not in claim_mappings of role \
                 \"{name}\". Vault skips such a rule",
                rule.policy
            ),
            format!("add {key} to claim_mappings of role \"{name}\", and replace the allocation"),
        ),
        Denial::NoPolicy(policy) => {
            return fault
                .cause(format!("role \"{name}\" names policy \"{policy}\", which does not exist"))
                .seen(vault::policy(&policy), "not found")
                .fix(Risk::Safe, format!("write policy \"{policy}\", with this rule: {block}"));
        }
        Denial::NoRule(rules) => {
            let own = rules.iter().filter(|rule| rule.policy != "default");
            let paths = own.into_group_map_by(|rule| &rule.policy).into_iter();
            let fault = paths.sorted_by_key(|(policy, _)| *policy).fold(fault, |fault, it| {
                let patterns = list(it.1.iter().map(|rule| &rule.pattern));
                fault.seen(vault::policy(it.0), format!("paths: {patterns}"))
            });
            let fix = match policies.first() {
                Some(policy) => format!("add this to policy \"{policy}\": {block}"),
                None => format!("give role \"{name}\" a policy with this rule: {block}"),
            };
            return fault
                .cause(format!("no policy of role \"{name}\" has a rule for {path}"))
                .seen(vault::role(role.method, name), format!("token_policies: {}", list(policies)))
                .fix(Risk::Safe, fix);
        }
    };
    let rule = format!("path \"{}\": {}", shown.pattern, list(&shown.access));
    fault.cause(cause).seen(vault::policy(&shown.policy), rule).fix(risk, fix)
}

pub fn data_on_version_1(fault: Fault, request: &SecretRequest) -> Fault {
    let (mount, short) = (&request.mount, request.without_data().unwrap_or_default());
    fault
        .cause(format!("{mount} is KV version 1, on which data/ is part of the secret's name"))
        .seen(vault::mounts(), format!("{mount} has version 1"))
        .fix(Risk::RestartsTasks, format!("change the path in the template to \"{short}\""))
}

/// Vault does not say when a policy changed, and the event does not have Vault's answer. So a
/// missing secret looks the same as a policy that was fixed after the template's last attempt.
pub fn waiting_although_allowed(fault: Fault, request: &SecretRequest) -> Fault {
    let known = format!("the template waits, although the policies allow {} now", request.path);
    fault.likely().cause_not_found(known, RULED_OUT).fix_steps(
        Risk::RestartsTasks,
        [
            "if you have just changed a policy or written the secret, wait a minute for the \
             template's next attempt",
            "if you have changed the role, replace the allocation, which keeps its old token",
            "if Vault has no secret at this path, write the secret, or correct the template",
        ],
    )
}

pub fn refused_although_allowed(fault: Fault, request: &SecretRequest) -> Fault {
    let known = format!("Vault denied the request, but the policies allow {} now", request.path);
    fault.likely().cause_not_found(known, RULED_OUT).fix(
        Risk::RestartsTasks,
        "replace the allocation, in case its token was revoked or a policy has changed since. If \
         the error returns, remove token_num_uses from the role",
    )
}
