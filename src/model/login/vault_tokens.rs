//! Whether running tasks still have the Vault tokens that their logins created.
//!
//! A GET shows how many tokens an auth method has, but not whose they are. Nomad does not revoke
//! the token of a task that stops. So too few tokens prove a loss, and too many can hide one.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use jiff::SignedDuration;

use super::{Client, Login, VaultRole};
use crate::facts::{Cluster, Group, Seen, all_seen};
use crate::model::vault::require_token;
use crate::snapshot::endpoints::vault;
use crate::snapshot::nomad::{Alloc, Task};
use crate::snapshot::{Failure, FailureKind};

/// Limits the requests that confirm a shortage.
const MAX_ASKED_CLIENTS: usize = 50;

/// A running task whose token Nomad renews.
pub struct TokenHolder<'a> {
    pub group: Group<'a>,
    pub task: &'a Task,
    pub alloc: &'a Alloc,
    /// Whether the config of the task's own client was read.
    pub is_exact: bool,
}

/// An auth method that has fewer tokens than running tasks.
pub struct TokenShortage<'a> {
    pub method: &'a str,
    pub tokens: usize,
    pub holders: Vec<TokenHolder<'a>>,
}

/// By auth method.
type Holders<'a> = BTreeMap<&'a str, Vec<TokenHolder<'a>>>;

impl<'a> TokenShortage<'a> {
    pub fn all(cluster: &'a Cluster<'a>) -> Seen<Vec<Self>> {
        let mut holders = Holders::new();
        for group in cluster.groups().filter(|group| !group.job.proposed) {
            for task in group.spec.tasks.iter().filter(|task| task.vault.is_some()) {
                if let Ok(Some((method, running))) = usual_holders(cluster, group, task) {
                    holders.entry(method).or_default().extend(running);
                }
            }
        }
        let suspects = Self::among(cluster, holders)?.into_iter().flat_map(|it| it.holders);
        let suspects = suspects.collect_vec();
        let nodes = suspects.iter().map(|it| it.alloc.node_id.as_str()).unique();
        let asked: HashSet<_> = nodes.take(MAX_ASKED_CLIENTS).collect();
        let confirmed = all_seen(suspects.iter().map(|it| it.as_placed(cluster, &asked)))?;
        let mut holders = Holders::new();
        for (method, holder) in confirmed.into_iter().flatten() {
            holders.entry(method).or_default().push(holder);
        }
        Self::among(cluster, holders)
    }

    fn among(cluster: &Cluster, holders: Holders<'a>) -> Seen<Vec<Self>> {
        let mut shortages = Vec::new();
        for (method, holders) in holders {
            let tokens = cluster.find(vault::login_tokens(method))?.map_or(0, |it| it.data.count);
            if tokens < holders.len() {
                shortages.push(Self { method, tokens, holders });
            } else if !cluster.scope.is_whole() {
                let reason = "Vault shows only how many tokens all jobs have together";
                not_checked(cluster, reason, "run `nclu doctor` on the whole cluster");
            } else if tokens > holders.len() {
                let reason = format!(
                    "auth method \"{method}\" has enough tokens, but also has tokens of other or \
                     stopped tasks. Vault does not list whose they are"
                );
                not_checked(cluster, &reason, "run `vault token lookup` with a task's own token");
            }
        }
        Ok(shortages)
    }
}

/// The auth method and the running tasks, if every client has the same config as the usual one.
fn usual_holders<'a>(
    cluster: &'a Cluster<'a>,
    group: Group<'a>,
    task: &'a Task,
) -> Seen<Option<(&'a str, Vec<TokenHolder<'a>>)>> {
    let runs = |alloc: &&Alloc| {
        let state = alloc.task_states.get(&task.name);
        alloc.is_running() && state.is_some_and(|state| state.state == "running")
    };
    let allocs = cluster.allocs_of(group)?.into_iter().filter(runs);
    let holders =
        allocs.map(|alloc| TokenHolder { group, task, alloc, is_exact: false }).collect_vec();
    if holders.is_empty() {
        return Ok(None);
    }
    let Some(login) = Login::task_to_vault(cluster, group, task)? else {
        let reason = "the tasks got their tokens from Nomad's servers, and not from a login";
        not_checked(cluster, reason, "give the tasks a workload identity for Vault");
        return Ok(None);
    };
    require_token(cluster, vault::LOGIN_TOKENS)?;
    let role = login.usual_vault_role(cluster)?.filter(|role| role.not_renewed().is_none());
    Ok(role.map(|role| (role.method, holders)))
}

impl<'a> TokenHolder<'a> {
    /// The auth method according to the task's own client, and to the job as it was placed.
    fn as_placed(
        &self,
        cluster: &'a Cluster<'a>,
        asked: &HashSet<&str>,
    ) -> Seen<Option<(&'a str, Self)>> {
        let client = match asked.contains(self.alloc.node_id.as_str()) {
            true => Client::on(cluster, &self.alloc.node_id),
            false => Client::assumed(cluster),
        };
        let Some(group) = cluster.group_when_placed(self.alloc)? else { return Ok(None) };
        let mut logins = Login::to_vault(cluster, group).into_iter();
        let Some(login) = logins.find(|it| it.name == self.task.name) else { return Ok(None) };
        let role = match client.is_exact {
            true => login.vault_role(cluster, client, None)?.ok(),
            false => login.usual_vault_role(cluster)?,
        };
        let renewed = role.filter(|role| role.not_renewed().is_none());
        Ok(renewed.map(|role| (role.method, Self { is_exact: client.is_exact, ..*self })))
    }
}

fn not_checked(cluster: &Cluster, reason: &str, remedy: &str) {
    let failure = Failure::new(FailureKind::Other, reason).remedy(remedy);
    cluster.mark_not_checked(vault::LOGIN_TOKENS, failure);
}

/// Why Nomad does not renew a token. Nomad then does not log in again either.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NotRenewed {
    AllowedByJob,
    BatchByRole,
    BatchByMethod,
}

impl VaultRole<'_> {
    pub fn not_renewed(&self) -> Option<NotRenewed> {
        let block = self.login.task.and_then(|task| task.vault.as_ref());
        match (self.mount.config.token_type.as_str(), self.role.token_type.as_str()) {
            _ if block.is_some_and(|it| it.lets_token_expire()) => Some(NotRenewed::AllowedByJob),
            ("batch", _) | ("default-batch", "default") => Some(NotRenewed::BatchByMethod),
            ("service", _) => None,
            (_, "batch") => Some(NotRenewed::BatchByRole),
            _ => None,
        }
    }

    /// How long a token lasts without renewal, at most. `None` if Vault's own default decides.
    pub fn token_lifetime(&self) -> Option<SignedDuration> {
        let (role, method) = (self.role, &self.mount.config);
        let first = [role.token_period, role.token_ttl, method.default_lease_ttl];
        let limits = [role.token_max_ttl, role.token_explicit_max_ttl, method.max_lease_ttl];
        let first = first.into_iter().find(|seconds| *seconds > 0);
        let limits = limits.into_iter().filter(|seconds| *seconds > 0);
        limits.chain(first).min().map(SignedDuration::from_secs)
    }
}
