//! The cause and the fix of a template's request that Vault does not answer.

use itertools::Itertools;

use super::pointing::{correcting, correcting_to_blank};
use crate::model::login::{Denial, PathRule, VaultRole};
use crate::model::query::Call;
use crate::model::vault::SecretRequest;
use crate::rules::identity::nomad_steps;
use crate::rules::identity::vault_steps::{add_to_policy, create_policy, path_rule, set_in_role};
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
    let fault = match (meant, &engines[..]) {
        (Some(meant), _) | (None, &[meant]) => correcting(fault, call, written, meant),
        _ => {
            let meaning = format!("one of {}", list(&engines));
            correcting_to_blank(fault, call, written, ("<ENGINE>", &meaning))
        }
    };
    fault
        .cause(format!("Vault has no secrets engine at {written}/"))
        .seen(vault::mounts(), format!("secrets engines: {}", list(&engines)))
        .fix(
            Risk::RestartsTasks,
            format!(
                "start the template's path with a secrets engine that exists: {}",
                meant.map_or_else(|| list(&engines), str::to_owned)
            ),
        )
}

pub fn denied(
    fault: Fault,
    call: &Call,
    role: &VaultRole,
    request: &SecretRequest,
    denial: Denial,
) -> Fault {
    let (path, capability) = (&request.path, request.capabilities[0]);
    let (name, policies) = (&role.name, &role.role.token_policies);
    let (exact, allow) = (path_rule(path, &[capability]), format!("allow {capability} on {path}"));
    // A token keeps the policies and the metadata that it got at its login.
    let log_in_again = || nomad_steps::replace_all(call.renderer().cluster, role.login.group);
    let (shown, cause, fix, steps) = match denial {
        Denial::Rule(rule) => {
            let cause = format!(
                "the rule for \"{}\" in policy \"{}\" matches {path} best, and does not allow \
                 {capability}",
                rule.pattern, rule.policy
            );
            let fix = format!("allow {capability} in that rule, or add a rule for exactly {path}");
            // Among rules for the same path, deny wins.
            let is_final = rule.pattern == *path && rule.access.iter().any(|it| it == "deny");
            let steps = if is_final { Vec::new() } else { add_like(&rule, path, capability) };
            (rule, cause, fix, steps)
        }
        Denial::WithoutData(rule) => {
            let mount = &request.mount;
            let whole = rule.pattern.replacen(mount, &format!("{mount}data/"), 1);
            let whole = if whole == rule.pattern { path } else { &whole };
            let cause = format!(
                "{mount} is KV version 2, so the template asks for {path}. Policy \"{}\" allows \
                 \"{}\", which does not have data/",
                rule.policy, rule.pattern
            );
            let fix = format!("in policy \"{}\", allow {capability} on \"{whole}\"", rule.policy);
            let steps = add_to_policy(&rule.policy, &path_rule(whole, &[capability]));
            (rule, cause, fix, steps)
        }
        Denial::OtherAccessor(rule, written) => {
            let (policy, accessor) = (&rule.policy, &role.mount.accessor);
            let cause = format!(
                "policy \"{policy}\" names the accessor {written}, but auth method \"{}\" has the \
                 accessor {accessor}. Vault skips such a rule",
                role.method
            );
            let fix = format!(
                "in policy \"{policy}\", add the same rule with {accessor}, or replace {written}"
            );
            let steps = add_like(&rule, &rule.pattern.replace(&written, accessor), capability);
            (rule, cause, fix, steps)
        }
        Denial::Unmapped(rule, key) => {
            let cause = format!(
                "policy \"{}\" uses the metadata {key}, which is not in claim_mappings of role \
                 \"{name}\". Vault skips such a rule",
                rule.policy
            );
            let fix = format!(
                "add {key} to claim_mappings of role \"{name}\", and replace the allocation"
            );
            let mapping = set_in_role(role, json!({"claim_mappings": {&key: &key}}));
            (rule, cause, fix, [mapping, log_in_again()].concat())
        }
        Denial::NoPolicy(policy) => {
            return fault
                .cause(format!("role \"{name}\" names policy \"{policy}\", which does not exist"))
                .seen(vault::policy(&policy), "not found")
                .fix(Risk::Safe, format!("write policy \"{policy}\", and {allow} in it"))
                .steps(create_policy(&policy, &exact));
        }
        Denial::NoRule(rules) => {
            let own = rules.iter().filter(|rule| rule.policy != "default");
            let paths = own.into_group_map_by(|rule| &rule.policy).into_iter();
            let fault = paths.sorted_by_key(|(policy, _)| *policy).fold(fault, |fault, it| {
                let patterns = list(it.1.iter().map(|rule| &rule.pattern));
                fault.seen(vault::policy(it.0), format!("paths: {patterns}"))
            });
            // Every token in Vault has the default policy.
            let (fix, steps) = match policies.iter().find(|policy| *policy != "default") {
                Some(policy) => {
                    (format!("in policy \"{policy}\", {allow}"), add_to_policy(policy, &exact))
                }
                None => {
                    let new = format!("nomad-role-{name}");
                    let all = [&policies[..], std::slice::from_ref(&new)].concat();
                    let attach = set_in_role(role, json!({"token_policies": all}));
                    let steps = [create_policy(&new, &exact), attach, log_in_again()].concat();
                    (format!("give role \"{name}\" a policy, and {allow} in it"), steps)
                }
            };
            return fault
                .cause(format!("no policy of role \"{name}\" has a rule for {path}"))
                .seen(vault::role(role.method, name), format!("token_policies: {}", list(policies)))
                .fix(Risk::Safe, fix)
                .steps(steps);
        }
    };
    let rule = format!("path \"{}\": {}", shown.pattern, list(&shown.access));
    let fault = fault.cause(cause).seen(vault::policy(&shown.policy), rule);
    fault.fix(Risk::MayInterrupt, fix).steps(steps)
}

/// Only the best matching rule counts, so the new rule keeps what the old rule allows.
fn add_like(old: &PathRule, pattern: &str, capability: &str) -> Vec<Step> {
    let kept = old.access.iter().map(String::as_str).filter(|it| !["deny", "write"].contains(it));
    add_to_policy(
        &old.policy,
        &path_rule(pattern, &kept.chain([capability]).unique().collect_vec()),
    )
}

pub fn data_on_version_1(fault: Fault, call: &Call, request: &SecretRequest) -> Fault {
    let (mount, short) = (&request.mount, request.without_data().unwrap_or_default());
    correcting(fault, call, &request.path, &short)
        .cause(format!("{mount} is KV version 1, on which data/ is part of the secret's name"))
        .seen(vault::mounts(), format!("{mount} has version 1"))
        .fix(Risk::RestartsTasks, format!("change the path in the template to \"{short}\""))
}

/// Vault does not say when a policy changed, and the event does not have Vault's answer. So a
/// missing secret looks the same as a policy that was fixed after the template's last attempt.
pub fn waiting_although_allowed(fault: Fault, request: &SecretRequest) -> Fault {
    let known = format!("the template waits, although the policies allow {} now", request.path);
    fault.likely().cause_not_found(known, RULED_OUT).fix(
        Risk::Safe,
        "if you have just changed a policy or written the secret, wait a minute for the template's \
         next attempt. If you have changed the role, replace the allocation, which keeps its old \
         token. If Vault has no secret at this path, write the secret, or correct the template",
    )
}

pub fn refused_although_allowed(fault: Fault, request: &SecretRequest) -> Fault {
    let known = format!("Vault denied the request, but the policies allow {} now", request.path);
    fault.likely().cause_not_found(known, RULED_OUT).fix(
        Risk::Safe,
        "replace the allocation, in case its token was revoked or a policy has changed since. If \
         the error returns, remove token_num_uses from the role",
    )
}
