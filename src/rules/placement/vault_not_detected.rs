use crate::model::placement::{Dependency, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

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
    let (Need::Dependency(Dependency::Vault), Some((row, _))) =
        (case.blame.need, case.blame.nodes.first())
    else {
        return Ok(None);
    };
    let vault = case
        .cluster
        .client_agent(case.cluster.node(&row.id)?)
        .ok()
        .and_then(|agent| agent.config.vault());
    let cause = match vault {
        Some(vault) if vault.enabled => {
            format!("{} cannot reach Vault at {}", row.name, vault.addr)
        }
        Some(_) => format!(
            "{} has no vault block with enabled = true. The vault block of the servers does not \
             apply to clients",
            row.name
        ),
        None => {
            "either Vault is disabled on the client, or the client cannot reach Vault".to_owned()
        }
    };
    let task =
        case.group.tasks.iter().find(|task| task.vault.is_some()).map_or("", |task| &task.name);
    let fault = case
        .fault(format!(
            "{} needs Vault, which is not detected on {}",
            case.group,
            case.node_names()
        ))
        .merge((), "jobs {names} need Vault, which is not detected on their nodes")
        .same_cause(vault.map(|vault| (vault.enabled, vault.addr.to_string())))
        .cause(cause)
        .in_job_file(case.group.job, format!("{}/Tasks/{task}/Vault", case.group.path()))
        .fix(
            Risk::RestartsClient,
            "add a vault block to the client's configuration, with enabled = true and an address \
             that the client can reach. Then restart the client",
        )
        .caused_by(case.setting_missing("vault.enabled"))
        .caused_by(
            vault
                .filter(|vault| vault.enabled && vault.addr.contains(".consul"))
                .map(|_| State::DnsBroken(row.id.clone())),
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
}
