use itertools::Itertools;

use super::steps::CA_FILE;
use super::vault_server;
use crate::model::settings::is_on_this_host;
use crate::model::task::failure::unreplaced_allocs;
use crate::model::vault::{OutageKind, outage, usual_address};
use crate::parse::error::{Error, ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Alloc, TaskEvent};
use crate::text::host::{is_loopback, socket_of_url};

pub const RULE: Rule = Rule {
    id: "vault-unavailable",
    title: "Tasks cannot start because Vault is sealed, is unreachable or denies access",
    fault: "Tasks that need a Vault token or secret wait or fail, and their events say why. A task \
        that already runs shows nothing, but could not be replaced. So nclu also asks for Vault's \
        seal status, without a token, at the address that Nomad uses. nclu reports one finding \
        for all jobs. On Vault's own host, nclu also checks Vault's listeners and storage, and the \
        firewall.",
    not_a_fault: "An error after which the task has started. A Vault that nclu cannot reach, \
        unless nclu runs on the task's own node or on Vault's host.",
    fix: "Unseal Vault, restore the connection to Vault, or fix the Vault role or policy.",
    check: |cluster| for_each::group(cluster, check),
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Problem {
    Sealed,
    Uninitialized,
    Unreachable,
    UnknownCertificate,
    WrongScheme,
    Denied,
}

impl Problem {
    fn of(error: &Error) -> Option<Self> {
        use ErrorKind::*;
        let unreachable = [ConnectionRefused, NoSuchHost, Timeout, NoRoute, VaultHasNoLeader];
        Some(match error.status() {
            // An error with Nomad's keys is about a connection from Vault, which has answered.
            _ if !error.concerns_vault() || error.is(JwksUnreachable) => return None,
            _ if error.is(VaultSealed) => Self::Sealed,
            _ if error.is(BadCertificate) => Self::UnknownCertificate,
            _ if error.is_any(&[PlainToHttps, HttpsToPlain]) => Self::WrongScheme,
            status if error.is_any(&unreachable) || matches!(status, Some(502 | 503)) => {
                Self::Unreachable
            }
            status if error.is(PermissionDenied) || status == Some(403) => Self::Denied,
            _ => return None,
        })
    }

    /// What follows "Vault" in a sentence, and the fix.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Sealed => ("is sealed", "unseal Vault"),
            Self::Uninitialized => (
                "is not initialized",
                "check that this Vault server has its storage, and has joined its cluster",
            ),
            Self::Unreachable => (
                "cannot be reached",
                "start Vault, or correct vault.address on the clients and restart them",
            ),
            Self::UnknownCertificate => (
                "has a certificate that the client does not accept",
                "set vault.ca_file on the clients to Vault's CA, and vault.address to a name in \
                 Vault's certificate. Then restart the clients",
            ),
            Self::WrongScheme => (
                "does not use the scheme in the client's address",
                "change the scheme in vault.address on the clients, and restart them",
            ),
            Self::Denied => (
                "refuses the request",
                "fix the Vault role or policy, or the token that the Nomad servers use",
            ),
        }
    }

    fn steps(self, agent: &AgentSteps, address: Option<&str>) -> Vec<Step> {
        let (flag, unseal) =
            (address.map(|it| format!("-address={it}")), vault_server::unseal(address));
        let url = address.and_then(|address| address.split_once("://"));
        match (self, url) {
            (Self::Sealed, _) => vec![unseal],
            (Self::Unreachable, Some((_, server))) => {
                let host = server.rsplit_once(':').map_or(server, |(host, _)| host);
                let place = if is_loopback(host) { agent.place.clone() } else { Place::node(host) };
                let start = Step::run(Risk::Safe, ["systemctl", "start", "vault"]);
                vec![start.on(place).to("start Vault, if it is stopped"), unseal]
            }
            (Self::UnknownCertificate, _) => {
                let edit = agent.set("vault.ca_file", CA_FILE);
                vec![edit.blank(CA_FILE, "the certificate of Vault's CA"), agent.restart()]
            }
            (Self::WrongScheme, Some((scheme, server))) => {
                let other = if scheme == "http" { "https" } else { "http" };
                vec![agent.set("vault.address", format!("{other}://{server}")), agent.restart()]
            }
            _ => vec![Step::look(["vault", "status"].into_iter().chain(flag.as_deref()))],
        }
    }

    fn fault(
        self,
        cluster: &Cluster,
        group: Group,
        alloc: &Alloc,
        address: Option<&str>,
        predicate: &str,
    ) -> Fault {
        let (meaning, fix) = self.wording();
        let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
        let agent = AgentSteps::of_node(cluster, &alloc.node_id, &alloc.node_name);
        let fault = Fault::error(group, format!("{group} {predicate}: Vault {meaning}"))
            .merge(self, format!("Vault {meaning}, and jobs {{names}} cannot start new tasks"))
            .also([Subject::node(&alloc.node_name)])
            .cause(format!("the tasks need Vault, but Vault{at} {meaning}"))
            .fix(Risk::Safe, fix)
            .steps(self.steps(&agent, address))
            .without_partial_names()
            .explains((self != Self::Denied).then(|| State::VaultUnusable(group.into())));
        let is_unreachable = self == Self::Unreachable;
        let server = address
            .or_else(|| is_unreachable.then(|| usual_address(cluster))?)
            .and_then(socket_of_url);
        // A loopback address leads to this host only from this host's own node.
        let server = server
            .filter(|(host, _)| !is_loopback(host) || is_on_this_host(cluster, &alloc.node_id));
        match (self, server) {
            (Self::Unreachable, Some(server)) => vault_server::explain_silence(
                cluster, fault, server,
            )
            .or_firewall_of_node(cluster, &alloc.node_id, Some(server)),
            (Self::Uninitialized, Some((host, _))) => {
                vault_server::explain_empty_storage(cluster, fault, host)
            }
            _ => fault,
        }
    }
}

fn check(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live()).collect_vec();
    let failure =
        live.iter().copied().chain(unreplaced_allocs(cluster, group)?).find_map(|alloc| {
            let states = alloc.task_states.values().filter(|state| state.state != "running");
            let mut events = states.flat_map(|state| state.events_since_start());
            events.find_map(|event| Some((alloc, event, Problem::of(event.message.error())?)))
        });
    if let Some((alloc, event, problem)) = failure {
        return Ok(Some(of_event(cluster, group, alloc, event, problem)));
    }
    if group.tasks.iter().all(|task| task.vault.is_none()) {
        return Ok(None);
    }
    let one_on_each_node = live.into_iter().unique_by(|alloc| &alloc.node_id);
    let mut faults = one_on_each_node.flat_map(|alloc| of_status(cluster, group, alloc)).flatten();
    Ok(cluster.optionally(|| faults.next()))
}

fn of_event(
    cluster: &Cluster,
    group: Group,
    alloc: &Alloc,
    event: &TaskEvent,
    problem: Problem,
) -> Fault {
    let (error, message) = (event.message.error(), alloc.quote(&event.message, "status"));
    let address = error.parts(Part::Url).next().map(|url| url.split('/').take(3).join("/"));
    let needs_consul_dns = error.parts(Part::Host).any(|host| host.ends_with(".consul"));
    let fault = problem
        .fault(cluster, group, alloc, address.as_deref(), "cannot start")
        .seen(nomad::allocs(), format!("{} of {group}: {message}", alloc.short_id()))
        .caused_by(needs_consul_dns.then(|| State::DnsBroken(alloc.node_id.clone())))
        // Another rule may name the auth method or the policy that denies the request.
        .caused_by((problem == Problem::Denied).then(|| State::TasksCannotRun(group.into())))
        .explains([State::TasksCannotRun(group.into()), State::NotRunning(group.into())]);
    let is_unsealed = || matches!(cluster.optionally(|| outage(cluster, alloc)), Ok(None));
    match problem == Problem::Sealed && is_unsealed() {
        true => fault
            .cause("Vault was sealed at the task's last attempt, and is unsealed now")
            .without_fix()
            .fix(Risk::Safe, "wait for the next attempt, or replace the allocation")
            .step(Step::wait("the task has tried again", 60)),
        false if problem == Problem::Denied => fault.cause_not_found(
            "Vault refuses the request",
            ["a Vault that is sealed or unreachable"],
        ),
        false if problem == Problem::Sealed => fault.explains([State::cannot_start(group)]),
        false => fault.explains([State::VaultOutOfReach(alloc.node_id.clone())]),
    }
}

/// The sign of life for tasks that show no error.
fn of_status(cluster: &Cluster, group: Group, alloc: &Alloc) -> Seen<Option<Fault>> {
    let Some(outage) = outage(cluster, alloc)? else { return Ok(None) };
    let (problem, seen) = match outage.kind {
        OutageKind::Sealed => (Problem::Sealed, "sealed is true".to_owned()),
        OutageKind::Uninitialized => (Problem::Uninitialized, "initialized is false".to_owned()),
        OutageKind::NoAnswer(why) => (Problem::Unreachable, format!("on this host: {why}")),
    };
    let predicate = if alloc.is_running() { "could not start again" } else { "cannot start" };
    let fault = problem
        .fault(cluster, group, alloc, Some(&outage.address), predicate)
        .seen(outage.source, seen)
        .explains([State::cannot_start(group)])
        .explains((!alloc.is_running()).then(|| State::TasksCannotRun(group.into())));
    let fault = Fault { severity: Severity::Warning, ..fault };
    Ok(Some(if problem == Problem::Unreachable { fault.likely() } else { fault }))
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

    #[test]
    fn a_tls_error_names_the_clients_setting() {
        waiting_with("Vault: x509: certificate signed by unknown authority")
            .fires(&RULE, &["vault.ca_file"]);
        waiting_with("Vault: http: server gave HTTP response to HTTPS client")
            .fires(&RULE, &["scheme in vault.address"]);
    }

    /// Edited: the seal status changes.
    #[test]
    fn a_sealed_vault_is_a_warning_for_a_running_task() {
        let healthy = Fixture::recorded("vault-down-1");
        healthy.silent(&RULE);
        let sealed = healthy.edit("vault ", |status| status["sealed"] = true.into());
        let fault = sealed.fires(&RULE, &["could not start again", "http://10.0.0.2:8200"]);
        assert_eq!(fault.severity, Severity::Warning);
    }

    #[test]
    fn running_and_waiting_jobs_share_one_finding() {
        let findings = Fixture::recorded("vault-down-4").findings();
        assert!(findings.len() == 1 && findings[0].summary.contains("invoices and shop"));
    }

    #[test]
    fn no_answer_is_a_fault_only_on_the_tasks_own_node() {
        Fixture::recorded("vault-down-5").fires(&RULE, &["on this host", "refused"]);
        Fixture::recorded("vault-down-2").not_checked(&RULE);
    }

    /// Edited: Nomad reaches Vault in a way that nclu cannot copy.
    #[test]
    fn no_request_goes_to_a_loopback_address_or_to_a_private_ca() {
        for (address, ca_file) in [("http://127.0.0.1:8200", ""), ("https://v.test", "/ca.pem")] {
            let fixture = Fixture::recorded("vault-down-1").edit("nomad http://", |agent| {
                let link = &mut agent["config"]["Vaults"][0];
                (link["Addr"], link["TLSCaFile"]) = (address.into(), ca_file.into());
            });
            fixture.not_checked(&RULE);
            let snapshot = fixture.snapshot();
            let cluster = Cluster::new(&snapshot, &fixture.scope);
            RULE.run(&cluster);
            assert!(cluster.pause().1.is_empty());
        }
    }
}
