//! The steps that change Consul's ACLs and config entries.
//!
//! Consul replaces a whole policy, config or entry, and nclu keeps only a part of each. So the
//! steps save the original to a file, edit the file, and write it back.

use itertools::Itertools;

use crate::model::login::Permission;
use crate::rules::prelude::*;

/// The policy that `nomad setup consul` gives tasks.
pub const TASK_POLICY: &str = "policy-nomad-tasks";

const POLICY_FILE: &str = "nclu-policy.hcl";
const METHOD_FILE: &str = "nclu-auth-method.json";
pub const ENTRY_FILE: &str = "nclu-config-entry.json";

/// The default of `acl.policy_ttl`.
const CACHE_SECONDS: u64 = 30;

pub fn rules(permissions: &[Permission]) -> String {
    permissions.iter().map(Permission::rule).unique().join("\n")
}

pub fn add_to_policy(policy: &str, rules: &str) -> Vec<Step> {
    let name = format!("-name={policy}");
    let file = format!("-rules=@{POLICY_FILE}");
    vec![
        Step::run(Risk::Safe, ["consul", "acl", "policy", "read", &name, "-format=json"])
            .piped_to(["jq", "-er", ".Rules"])
            .saved_as(POLICY_FILE)
            .to("save the policy's rules"),
        Step::edit(Edit::append(POLICY_FILE, rules)),
        Step::run(Risk::MayInterrupt, ["consul", "acl", "policy", "update", &name, &file]),
        Step::wait("Consul's agents no longer cache the old policy", CACHE_SECONDS),
    ]
}

/// For a token that nclu cannot look up. Its other rules are unknown, so `rules` must not override
/// any rule that gives more access.
pub fn add_to_policy_of(token: &str, rules: &str) -> Vec<Step> {
    const POLICY: &str = "<POLICY>";
    let meaning = format!("a policy of {token}");
    let steps = add_to_policy(POLICY, rules).into_iter();
    steps.map(|step| step.blank_if_used(POLICY, &meaning)).collect()
}

pub fn create_policy(name: &str, rules: &str) -> Step {
    let rules = rules.lines().join(" ");
    Step::run(Risk::Safe, ["consul", "acl", "policy", "create", "-name", name, "-rules", &rules])
        .to("create a policy")
}

/// `None` if an earlier fix has created the policy, because Consul refuses a second one.
pub fn create_policy_once(cluster: &Cluster, name: &str, rules: &str) -> Option<Step> {
    (!has_policy(cluster, name)).then(|| create_policy(name, rules))
}

pub fn create_role(name: &str, policy: &str) -> Step {
    let (name, policy) = (format!("-name={name}"), format!("-policy-name={policy}"));
    Step::run(Risk::MayInterrupt, ["consul", "acl", "role", "create", &name, &policy])
}

pub fn has_policy(cluster: &Cluster, name: &str) -> bool {
    cluster.without_gaps(|| cluster.find(consul::policy(name))).flatten().is_some()
}

pub fn bind(method: &str, kind: &str, name: &str, selector: &str) -> Step {
    let flags = [
        format!("-method={method}"),
        format!("-bind-type={kind}"),
        format!("-bind-name={name}"),
        format!("-selector={selector}"),
    ];
    let create = ["consul", "acl", "binding-rule", "create"].map(String::from);
    Step::run(Risk::MayInterrupt, create.into_iter().chain(flags))
}

pub fn bind_services(method: &str) -> Step {
    bind(method, "service", "${value.nomad_service}", "\"nomad_service\" in value")
}

/// Gives the logins of one service a role with these rules.
pub fn grant_service(method: &str, service: &str, rules: &str) -> Vec<Step> {
    let name = format!("nomad-service-{}", service.to_lowercase());
    let selector = format!("value.nomad_service == {service:?}");
    let binding = bind(method, "role", &name, &selector);
    vec![create_policy(&name, rules), create_role(&name, &name), binding]
}

pub fn change_method(method: &str, edit: Edit) -> Vec<Step> {
    vec![save_method(method), Step::edit(edit.in_file(METHOD_FILE)), update_method(method, &[])]
}

pub fn map_claim(method: &str, claim: &str) -> Vec<Step> {
    change_method(method, Edit::set(json!({"ClaimMappings": {claim: claim}})))
}

/// The CLI takes `-max-token-ttl=0` for a flag that was not given.
pub fn remove_token_ttl(method: &str) -> [Step; 2] {
    let update = update_method(method, &["-no-merge"]).to(
        "write the auth method without MaxTokenTTL. If it has a description, a display name or a \
         token locality, add the flags for those",
    );
    [save_method(method), update]
}

fn save_method(method: &str) -> Step {
    let name = format!("-name={method}");
    Step::run(Risk::Safe, ["consul", "acl", "auth-method", "read", &name, "-format=json"])
        .piped_to(["jq", "-e", ".Config"])
        .saved_as(METHOD_FILE)
        .to("save the auth method's config")
}

fn update_method(method: &str, flags: &[&str]) -> Step {
    let (name, file) = (format!("-name={method}"), format!("-config=@{METHOD_FILE}"));
    let update = ["consul", "acl", "auth-method", "update", &name, &file];
    Step::run(Risk::MayInterrupt, update.iter().chain(flags))
}

pub fn read_entry(kind: &str, name: &str) -> Step {
    Step::run(Risk::Safe, ["consul", "config", "read", "-kind", kind, "-name", name])
}

pub fn write_entry() -> Step {
    Step::run(Risk::MayInterrupt, ["consul", "config", "write", ENTRY_FILE])
}
