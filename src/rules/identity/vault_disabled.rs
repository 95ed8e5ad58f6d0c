use itertools::Itertools;

use crate::rules::agent::fixes::connected_steps;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "vault-disabled-on-server",
    title: "Jobs use Vault, and a server no longer has Vault enabled",
    fault: "The jobs were submitted while `vault.enabled` was true on the servers. Their tasks \
        keep running. But while this server leads, Nomad refuses each job with a `vault` block, so \
        nobody can update these jobs. nclu checks only the agent that it talks to.",
    not_a_fault: "A cluster in which no job has a `vault` block for the default Vault cluster.",
    fix: "Set `vault.enabled = true` on the server, and restart the server.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let uses_vault = |group: &Group| {
        let mut blocks = group.tasks.iter().filter_map(|task| task.vault.as_ref());
        !group.job.proposed && blocks.any(|block| block.cluster_name() == "default")
    };
    let groups = cluster.groups().filter(uses_vault);
    let jobs = groups.map(|group| Subject::from(group.job)).unique().collect_vec();
    let agent = (!jobs.is_empty()).then(|| cluster.if_recorded(|| cluster.agent()).ok()).flatten();
    let server = agent.map(|agent| &agent.config).filter(|config| config.server.enabled);
    if server.and_then(|config| config.vault()).is_none_or(|link| link.enabled) {
        return Ok(None);
    }
    let (address, server) =
        (&cluster.snapshot.connection.nomad, connected_steps(cluster, Product::Nomad));
    let summary = format!(
        "the Nomad server at {address} refuses jobs that use Vault, such as {}",
        list(jobs.iter().map(|job| &job.name))
    );
    let fault = Fault::warning(Subject::new(Kind::Server, address).part("vault"), summary)
        .also(jobs)
        .cause("vault.enabled is not true in the server's config")
        .seen(nomad::agent(), "vault is not enabled")
        .fix(Risk::Safe, "set enabled = true in the server's vault block, and restart the server")
        .steps([server.set("vault.enabled", true), server.restart_server()]);
    Ok(Some(fault.permanent()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_server_without_its_vault_block_is_named_with_the_jobs() {
        Fixture::recorded("sweep-1529fd15").fires(&RULE, &["api and db", "vault.enabled"]);
    }

    #[test]
    fn a_cluster_that_does_not_use_vault_is_silent() {
        Fixture::recorded("dev-agents-1").silent(&RULE);
        Fixture::recorded("sweep-3ede4408").silent(&RULE);
    }
}
