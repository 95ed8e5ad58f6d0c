//! The ACL policy that grants what the endpoint table needs, and no more.

use itertools::Itertools;

use super::style::wrap;
use crate::snapshot::endpoints::{consul, nomad, vault};
use crate::snapshot::grant::{Grant, Syntax};
use crate::snapshot::{Endpoint, Product};

/// `auth_path` is the path of the auth method that Nomad uses in Vault.
pub fn render(product: Product, deep: bool, auth_path: &str) -> String {
    let endpoints = match product {
        Product::Nomad => nomad::ALL,
        Product::Consul => consul::ALL,
        Product::Vault => vault::ALL,
    };
    let needed = endpoints.iter().flat_map(|endpoint| endpoint.grants).copied().sorted().dedup();
    let (granted, withheld): (Vec<_>, Vec<_>) = needed.partition(|grant| deep || !grant.is_deep());
    let (mut capabilities, mut variables, mut blocks) = (Vec::new(), String::new(), String::new());
    let mut newer = String::new();
    for grant in granted {
        match grant.syntax() {
            Syntax::Capability(name) => capabilities.push(name),
            Syntax::NewCapability(name, release) => {
                newer += &format!(
                    "  # On {product} {release} or later, add \"{name}\". \
                     Older servers refuse it.\n"
                );
            }
            Syntax::Variables(name) => {
                variables = format!(
                    "\n  variables {{\n    path \"*\" {{\n      \
                     capabilities = [\"{name}\"]\n    }}\n  }}\n"
                );
            }
            Syntax::Block(head) => blocks += &format!("\n{head} {{\n  policy = \"read\"\n}}\n"),
            Syntax::Prefix(kind) => {
                // `list` includes `read`. With `acl.enable_key_list_policy`, listing keys needs it.
                let level = if grant == Grant::ConsulKeys { "list" } else { "read" };
                blocks += &format!("\n{kind}_prefix \"\" {{\n  policy = \"{level}\"\n}}\n")
            }
            Syntax::Setting(name) => blocks += &format!("\n{name} = \"read\"\n"),
            Syntax::Path(path, allowed) => {
                let path = path.replace("MOUNT", auth_path);
                blocks += &format!("\npath {path:?} {{\n  capabilities = {allowed:?}\n}}\n");
            }
        }
    }
    if !capabilities.is_empty() {
        blocks = format!(
            "\nnamespace \"*\" {{\n  capabilities = {capabilities:?}\n\
             {newer}{variables}}}\n{blocks}"
        );
    }
    comment(product, endpoints, &withheld) + &blocks
}

fn comment(product: Product, endpoints: &[Endpoint], withheld: &[Grant]) -> String {
    let needs_withheld =
        |endpoint: &&Endpoint| endpoint.grants.iter().any(|grant| withheld.contains(grant));
    let caveat = match endpoints
        .iter()
        .filter(needs_withheld)
        .map(|endpoint| endpoint.what)
        .unique()
        .join("; ")
    {
        _ if product == Product::Vault => "A token with this policy can read no secret and no \
            token. Vault requires sudo to list the leases of logins, which nclu counts to see \
            whether running tasks still have their tokens."
            .to_owned(),
        none if none.is_empty() => "A token with this policy can read secrets.".to_owned(),
        unseen => format!("Without --deep, the following are listed as not checked: {unseen}."),
    };
    let text = wrap(&format!("The read-only {product} policy for nclu. {caveat}"), 0, 0, 78);
    text.lines().map(|line| format!("# {line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::agent;

    fn rules(product: Product, deep: bool) -> String {
        let policy = render(product, deep, "jwt-eu");
        assert!(agent::parse("policy", &policy).is_ok() && !policy.contains("write"), "{policy}");
        policy.lines().filter(|line| !line.starts_with('#')).join("\n")
    }

    #[test]
    fn what_exposes_secrets_comes_only_with_deep() {
        for (product, grant) in
            [(Product::Nomad, "read-fs"), (Product::Consul, "key_prefix"), (Product::Consul, "acl")]
        {
            assert!(
                !rules(product, false).contains(grant) && rules(product, true).contains(grant),
                "{grant}"
            );
        }
    }

    #[test]
    fn vault_grants_only_settings_and_only_one_auth_method() {
        let policy = rules(Product::Vault, true);
        let mut paths =
            policy.lines().filter_map(|line| line.strip_prefix("path \"")?.split('"').next());
        assert_eq!(
            paths.join(" "),
            "sys/auth auth/jwt-eu/config auth/jwt-eu/role/* sys/mounts sys/policies/acl/* \
             sys/leases/lookup/auth/jwt-eu/login/* identity/entity-alias/id identity/entity/id/* \
             identity/group/id/*"
        );
    }

    #[test]
    fn jobs_and_services_are_readable_everywhere() {
        assert!(
            rules(Product::Nomad, false)
                .contains("namespace \"*\" {\n  capabilities = [\"list-jobs\", \"read-job\"]")
        );
        assert!(
            rules(Product::Consul, false).contains("service_prefix \"\" {\n  policy = \"read\"")
        );
    }

    #[test]
    fn keys_may_be_listed() {
        assert!(rules(Product::Consul, true).contains("key_prefix \"\" {\n  policy = \"list\""));
    }

    #[test]
    fn a_capability_that_older_servers_refuse_is_only_in_a_comment() {
        let policy = rules(Product::Nomad, true);
        let line = policy.lines().filter(|line| line.contains("host-volume-read")).exactly_one();
        assert!(line.ok().unwrap().trim_start().starts_with('#'));
    }
}
