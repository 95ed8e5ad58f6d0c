use crate::model::placement::{Dependency, Need};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "vault-not-detected",
    title: "A job has a vault block, but no node detects Vault",
    fault: "Nomad adds a constraint on Vault to a job with a `vault` block. The constraint fails \
        if Vault is disabled on the client, or if the client cannot reach Vault. The default \
        address is `vault.service.consul`, so DNS can be the cause.",
    not_a_fault: "Nodes that run no job with a `vault` block.",
    fix: "Enable Vault on the clients, with an address that the clients can reach. Then restart \
        the clients.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Dependency(Dependency::Vault) = case.blame.need else { return Ok(None) };
    let node = case.example_node()?;
    let settings = AgentSettings::of_node(case.cluster, node);
    let vault = case.cluster.client_agent(node).ok().and_then(|agent| agent.config.vault());
    let task =
        case.group.tasks.iter().find(|task| task.vault.is_some()).map_or("", |task| &task.name);
    let connected = case.cluster.without_gaps(|| case.cluster.get(nomad::agent()));
    let connected = connected.and_then(|it| it.config.vault());
    let other = connected.filter(|it| it.enabled && vault.is_none_or(|own| !own.enabled));
    let hint = other.map(|it| format!(". The agent that nclu talks to has {}", it.addr));
    let address = format!("Vault's URL, as the client reaches it{}", hint.unwrap_or_default());
    let fault = case
        .fault(format!(
            "{} needs Vault, which is not detected on {}",
            case.group,
            case.node_names()
        ))
        .merge((), "jobs {names} need Vault, which is not detected on their nodes")
        .same_cause(vault.map(|vault| (vault.enabled, vault.addr.to_string())))
        .cause_not_found(format!("{} does not detect Vault", node.name), ["a node that is down"])
        .with(vault, |fault, vault| match vault.enabled {
            true => fault
                .cause(format!("{} cannot reach Vault at {}", node.name, vault.addr))
                .set_by(&settings, ["vault.address"]),
            false => fault
                .cause(format!(
                    "{} has no vault block with enabled = true. The vault block of the servers \
                     does not apply to clients",
                    node.name
                ))
                .set_by(&settings, ["vault.enabled"]),
        })
        .in_job_file(case.group.job, format!("{}/Tasks/{task}/Vault", case.group.path()))
        .fix(
            Risk::Safe,
            "give the client a vault block with enabled = true, and an address at which the client \
             reaches Vault. Then restart the client",
        )
        .steps(vault.is_none().then(|| {
            Step::look(["nclu", "config", "--agent", "nomad"]).on(Place::node(&node.name))
        }))
        .steps(case.on_clients(|agent, _| {
            let settings = json!({"enabled": true, "address": "<VAULT_ADDR>"});
            [agent.set("vault", settings).blank("<VAULT_ADDR>", &address)]
        }))
        .unless_excluded(case, "fingerprint", "vault")
        .caused_by([State::NotDetected(node.id.clone(), Product::Vault)])
        .caused_by(case.setting_missing("vault.enabled"))
        .caused_by(
            vault
                .filter(|vault| vault.enabled && vault.addr.contains(".consul"))
                .map(|_| State::DnsBroken(node.id.clone())),
        );
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the implicit constraint on Consul becomes a constraint on Vault.
    fn needing_vault() -> Fixture {
        Fixture::recorded("placement-ports-and-hosts-7").edit_group("mail-relay", |group| {
            group["Constraints"][0]["LTarget"] = "${attr.vault.version}".into()
        })
    }

    #[test]
    fn says_that_the_client_has_vault_off() {
        needing_vault().fires(&RULE, &["mail-relay", "has no vault block"]);
    }

    #[test]
    fn a_node_that_sees_vault_is_no_fault() {
        needing_vault()
            .edit("nomad /v1/node/", |node| node["Attributes"]["vault.version"] = "1.18.0".into())
            .silent(&RULE);
    }

    #[test]
    fn without_the_clients_settings_the_cause_is_not_found() {
        assert!(needing_vault().deny(nomad::agent()).fires(&RULE, &[]).ruled_out.is_some());
    }
}
