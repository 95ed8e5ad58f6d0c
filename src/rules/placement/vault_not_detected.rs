use crate::model::placement::{Dependency, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "vault-not-detected",
    title: "A job with a vault block has no node that sees Vault",
    fault: "Nomad adds a constraint on Vault to such a job. It fails where the client has Vault \
        off or cannot reach it. The default address is `vault.service.consul`, so DNS can be the \
        cause.",
    not_a_fault: "Nodes that run no job with a `vault` block.",
    fix: "Enable Vault on the clients, with an address that they can reach, and restart them.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let (Need::Dependency(Dependency::Vault), Some((row, _))) =
        (case.blame.need, case.blame.nodes.first())
    else {
        return Ok(None);
    };
    let link = case
        .cluster
        .client_agent(case.cluster.node(&row.id)?)
        .ok()
        .and_then(|agent| agent.config.vault());
    let cause = match link {
        Some(link) if link.enabled => format!("{} cannot reach Vault at {}", row.name, link.addr),
        Some(_) => format!(
            "{} has no vault block with enabled = true; that of the servers does not count",
            row.name
        ),
        None => "the client has Vault off, or cannot reach it".to_owned(),
    };
    let task =
        case.group.tasks.iter().find(|task| task.vault.is_some()).map_or("", |task| &task.name);
    let fault = case
        .fault(format!("{} needs Vault, which is not detected on {}", case.group, case.node_names()))
        .merge((), "jobs {names} need Vault, which is not detected on their nodes").same_cause(link.map(|link| (link.enabled, link.addr.to_string())))
        .cause(cause)
        .in_job_file(case.group.job, format!("{}/Tasks/{task}/Vault", case.group.path()))
        .fix(Risk::RestartsClient, "give the client a vault block with enabled = true and an address that it can reach, then restart it")
        .caused_by(case.lost("vault.enabled"))
        .caused_by(link.filter(|link| link.enabled && link.addr.contains(".consul")).map(|_| State::DnsBroken(row.id.clone())));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the constraint that is injected for Consul becomes the one for Vault.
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
