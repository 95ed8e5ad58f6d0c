//! The steps that change Vault's roles, auth methods and policies.
//!
//! A write resets some of the settings that it leaves out. So the steps save the original to a
//! file, edit the file, and write it back.

use crate::model::login::VaultRole;
use crate::rules::prelude::*;

const SETTINGS_FILE: &str = "nclu-vault.json";
const POLICY_FILE: &str = "nclu-policy.hcl";

/// Changes a role, or else the auth method's config.
pub fn change(method: &str, role: Option<&str>, edit: Edit) -> Vec<Step> {
    let path = match role {
        Some(role) => format!("auth/{method}/role/{role}"),
        None => format!("auth/{method}/config"),
    };
    vec![
        Step::run(Risk::Safe, ["vault", "read", "-format=json", "-field=data", &path])
            .saved_as(SETTINGS_FILE)
            .to("save the current settings"),
        Step::edit(edit.in_file(SETTINGS_FILE)),
        Step::run(Risk::MayInterrupt, ["vault", "write", &path, &format!("@{SETTINGS_FILE}")]),
    ]
}

pub fn set_in_role(role: &VaultRole, settings: serde_json::Value) -> Vec<Step> {
    change(role.method, Some(&role.name), Edit::set(settings))
}

pub fn path_rule(pattern: &str, capabilities: &[&str]) -> String {
    format!("path {pattern:?} {{\n  capabilities = {capabilities:?}\n}}")
}

pub fn add_to_policy(policy: &str, rule: &str) -> Vec<Step> {
    vec![
        Step::run(Risk::Safe, ["vault", "policy", "read", "--", policy])
            .saved_as(POLICY_FILE)
            .to("save the policy's rules"),
        Step::edit(Edit::append(POLICY_FILE, rule)),
        write_policy(policy),
    ]
}

pub fn create_policy(policy: &str, rule: &str) -> Vec<Step> {
    vec![Step::edit(Edit::write(POLICY_FILE, rule)), write_policy(policy)]
}

fn write_policy(policy: &str) -> Step {
    Step::run(Risk::MayInterrupt, ["vault", "policy", "write", "--", policy, POLICY_FILE])
}
