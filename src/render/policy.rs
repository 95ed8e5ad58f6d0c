//! The ACL policy that grants what the endpoint table needs, and no more.

use itertools::Itertools;

use super::style::wrap;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::grant::{Grant, Syntax};
use crate::snapshot::{Endpoint, Product};

pub fn render(product: Product, deep: bool) -> String {
    let endpoints = match product {
        Product::Nomad => nomad::ALL,
        Product::Consul => consul::ALL,
    };
    let needed = endpoints.iter().flat_map(|endpoint| endpoint.grants).copied().sorted().dedup();
    let (granted, withheld): (Vec<_>, Vec<_>) = needed.partition(|grant| deep || !grant.is_deep());
    let (mut capabilities, mut variables, mut blocks) = (Vec::new(), String::new(), String::new());
    for grant in granted {
        match grant.syntax() {
            Syntax::Capability(name) => capabilities.push(name),
            Syntax::Variables(name) => {
                variables = format!(
                    "\n  variables {{\n    path \"*\" {{\n      \
                     capabilities = [\"{name}\"]\n    }}\n  }}\n"
                );
            }
            Syntax::Block(head) => blocks += &format!("\n{head} {{\n  policy = \"read\"\n}}\n"),
            Syntax::Prefix(kind) => {
                blocks += &format!("\n{kind}_prefix \"\" {{\n  policy = \"read\"\n}}\n")
            }
            Syntax::Setting(name) => blocks += &format!("\n{name} = \"read\"\n"),
        }
    }
    if !capabilities.is_empty() {
        blocks = format!(
            "\nnamespace \"*\" {{\n  capabilities = {capabilities:?}\n{variables}}}\n{blocks}"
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
        let policy = render(product, deep);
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
    fn jobs_and_services_are_readable_everywhere() {
        assert!(
            rules(Product::Nomad, false)
                .contains("namespace \"*\" {\n  capabilities = [\"list-jobs\", \"read-job\"]")
        );
        assert!(
            rules(Product::Consul, false).contains("service_prefix \"\" {\n  policy = \"read\"")
        );
    }
}
