use crate::model::task::failure::unreplaced_allocs;
use crate::parse::error::{Error, ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::nomad::TaskState;

pub const RULE: Rule = Rule {
    id: "vault-unavailable",
    title: "Tasks cannot start because Vault is sealed, is unreachable or denies access",
    fault: "Tasks that need a Vault token or secret wait or fail, and their events say why. nclu \
        reports one finding for all jobs. nclu does not connect to Vault.",
    not_a_fault: "An error after which the task has started.",
    fix: "Unseal Vault, restore the connection to Vault, or fix the Vault role or policy.",
    check: |cluster| for_each::group(cluster, check),
};

/// The kind of Vault error, its description, and the fix.
fn diagnose(error: &Error) -> Option<(ErrorKind, &'static str, &'static str)> {
    use ErrorKind::*;
    let unreachable = [ConnectionRefused, NoSuchHost, Timeout, NoRoute, BadCertificate];
    Some(match error.status() {
        _ if !error.concerns_vault() => return None,
        _ if error.is(VaultSealed) => {
            (VaultSealed, "is sealed", "unseal Vault. The waiting tasks then continue")
        }
        status if error.is_any(&unreachable) || matches!(status, Some(502 | 503)) => (
            DialFailed,
            "cannot be reached",
            "restore Vault, or correct the address and CA in the clients' vault block",
        ),
        status if error.is(PermissionDenied) || status == Some(403) => (
            PermissionDenied,
            "refuses the request",
            "fix the Vault role or policy, or the token that the Nomad servers use",
        ),
        _ => return None,
    })
}

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live());
    let allocs: Vec<_> = live.chain(unreplaced_allocs(cluster, group)?).collect();
    let mut tasks =
        allocs.iter().flat_map(|alloc| alloc.task_states.values().map(move |state| (alloc, state)));
    Ok(tasks.find_map(|(alloc, state): (_, &TaskState)| {
        let (event, (kind, meaning, fix)) = state
            .events_since_start()
            .filter(|_| state.state != "running")
            .find_map(|event| Some((event, diagnose(event.message.error())?)))?;
        let message = alloc.quote(&event.message, "status");
        let needs_consul_dns =
            event.message.error().parts(Part::Host).any(|host| host.ends_with(".consul"));
        let fault = Fault::error(group, format!("{group} cannot start: Vault {meaning}"))
            .merge(kind, format!("Vault {meaning}, and jobs {{names}} cannot start"))
            .also([Subject::node(&alloc.node_name)])
            .cause(format!("the tasks need Vault, but Vault {meaning}"))
            .seen(nomad::allocs(), format!("{} of {group}: {message}", alloc.short_id()))
            .fix(Risk::Safe, fix)
            .command(["vault", "status"])
            .caused_by(needs_consul_dns.then(|| State::DnsBroken(alloc.node_id.clone())))
            .explains([State::TasksCannotRun(group.into()), State::NotRunning(group.into())]);
        Some(fault)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::failing_to_start;
    use crate::rules::testing::Fixture;

    fn waiting_with(message: &str) -> Fixture {
        let events = serde_json::json!([{"Type": "Killing", "DisplayMessage": message}]);
        failing_to_start("Setup Failure", "").edit_each(
            "nomad /v1/allocations?namespace=*&stale",
            |alloc| {
                (alloc["TaskStates"]["main"]["State"], alloc["TaskStates"]["main"]["Events"]) =
                    ("pending".into(), events.clone());
            },
        )
    }

    #[test]
    fn tells_sealed_from_unreachable() {
        waiting_with("Vault: failed to derive vault token: Code: 503. Errors: * Vault is sealed")
            .fires(&RULE, &["is sealed", "unseal"]);
        waiting_with("Vault: dial tcp 10.0.0.9:8200: connect: connection refused")
            .fires(&RULE, &["cannot be reached"]);
    }

    #[test]
    fn another_refused_connection_is_not_vaults() {
        waiting_with("failed to download artifact: connection refused").silent(&RULE);
    }

    #[test]
    fn vault_in_a_name_or_a_path_is_not_vault() {
        for failure in [
            "Failed to pull `vaultwarden/server:1`",
            "Failed to pull `vault:1.13`",
            "pull access denied for vault, repository does not exist",
            "failed to download artifact \"https://files.example/vault/vault.zip\"",
            "failed to derive Consul token for service vault",
            "Template failed: kv.block(vault/token)",
            "mkdir /srv/vault",
        ] {
            waiting_with(&format!("{failure}: connection refused")).silent(&RULE);
        }
    }
}
