//! Whether running allocations still have the Consul tokens that their logins created.
//!
//! Consul lists who requested a token: the name of a task or a service, but not the job or the
//! allocation. So tokens are paired with allocations by that name and by time.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use itertools::Itertools;
use jiff::SignedDuration;

use super::{Binding, Client, Login};
use crate::facts::{Cluster, Group, Seen};
use crate::snapshot::Time;
use crate::snapshot::consul::LoginToken;
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::Alloc;

/// Consul refuses an identity from further in the future than a minute or so. So a token cannot
/// seem much older than its allocation.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub struct LostToken<'a> {
    pub login: Login<'a>,
    pub alloc: &'a Alloc,
    /// False if the lost token may belong to a task of the same name in another group.
    pub is_certain: bool,
}

/// By who requested them, oldest first.
type Tokens = HashMap<String, Vec<LoginToken>>;

impl<'a> LostToken<'a> {
    /// The logins of the group's running allocations that have no token in Consul.
    pub fn all(cluster: &'a Cluster, group: Group<'a>) -> Seen<Vec<Self>> {
        let Some(dc) = datacenter(cluster, group)? else { return Ok(Vec::new()) };
        let unpaired = cluster.cached(&format!("logins without a token in {dc}"), || {
            unpaired(cluster, dc, &*tokens(cluster, dc)?)
        })?;
        let mut lost = Vec::new();
        for alloc in cluster.allocs_of(group)? {
            let Some(without_token) = unpaired.get(&alloc.id) else { continue };
            // Enterprise can create the token in a namespace that nclu does not read.
            if !alloc.is_running()
                || cluster.node(&alloc.node_id)?.attribute("consul.sku") == Some("ent")
            {
                continue;
            }
            // An in-place update can give a service an identity, but makes no login.
            let placed = cluster.group_when_placed(alloc)?;
            let placed = placed.filter(|_| !cluster.is_fresh(alloc.create_time));
            for login in placed.into_iter().flat_map(|group| Login::to_consul(cluster, group)) {
                if let Some(&is_alone) = without_token.get(&login.requested_by()) {
                    let is_certain = is_alone && login.group.job.submit_time <= alloc.create_time;
                    lost.push(Self { login, alloc, is_certain });
                }
            }
        }
        Ok(lost)
    }
}

impl Login<'_> {
    fn requested_by(&self) -> String {
        format!("nomad_{}_{}", self.noun(), self.name)
    }

    /// The auth method that a running allocation logged in with, according to its token.
    pub fn used_method(&self, cluster: &Cluster) -> Seen<Option<String>> {
        let Some(dc) = datacenter(cluster, self.group)? else { return Ok(None) };
        let tokens = tokens(cluster, dc)?;
        let own = tokens.get(&self.requested_by()).into_iter().flatten();
        Ok(own.map(|token| &token.auth_method).all_equal_value().ok().cloned())
    }

    /// What the token gets, if the login works and that can be read. Only for a suspect or a
    /// proposed job does this connect to a node.
    pub fn binding(&self, cluster: &Cluster, is_suspect: bool) -> Option<Binding> {
        cluster.optionally(|| {
            let method = match is_suspect || self.group.job.proposed {
                true => {
                    Client::of(cluster, self.group).ok()?.consul_method(self.is_service()).into()
                }
                false => self.used_method(cluster).ok()??,
            };
            self.bind(cluster, &method, None).ok()?.ok()
        })
    }
}

/// The datacenter that has the group's tokens. `None` if the group should have no token now.
fn datacenter<'a>(cluster: &'a Cluster, group: Group) -> Seen<Option<&'a str>> {
    if group.job.proposed
        || Login::to_consul(cluster, group).is_empty()
        || !cluster.allocs_of(group)?.iter().any(|alloc| alloc.is_running())
    {
        return Ok(None);
    }
    let consul = cluster.consul()?.of_group(group)?;
    Ok(consul.has_acls().then_some(consul.dc))
}

fn tokens(cluster: &Cluster, dc: &str) -> Seen<Rc<Tokens>> {
    cluster.cached(&format!("login tokens in {dc}"), || {
        let is_alive = |token: &&LoginToken| {
            token.expiration_time.is_none_or(|end| !end.is_set() || end > cluster.snapshot.taken)
        };
        // nclu's usual policy does not allow this list, so only an outage affects the verdict.
        let read = || cluster.get(consul::login_tokens(dc));
        let listed = match cluster.optionally(read) {
            Err(gap) if gap.failure().kind.is_outage() => read(),
            listed => listed,
        };
        let alive = listed?.0.iter().filter(is_alive);
        let oldest_first = alive.sorted_by_key(|token| token.create_time).cloned();
        Ok(oldest_first.into_group_map_by(|token| token.requested_by.clone()))
    })
}

/// For each allocation, its logins without a token, and whether each can only be this group's.
fn unpaired(
    cluster: &Cluster,
    dc: &str,
    tokens: &Tokens,
) -> Seen<HashMap<String, HashMap<String, bool>>> {
    let mut holders = HashMap::<String, Vec<&Alloc>>::new();
    let is_here = |group: &Group| datacenter(cluster, *group).is_ok_and(|own| own == Some(dc));
    for group in cluster.groups().filter(is_here) {
        // One group can span datacenters, and each datacenter has its own tokens.
        let consul = cluster.consul()?;
        let mut allocs = cluster.allocs_of(group)?;
        allocs.retain(|it| it.is_live() && consul.of_node(&it.node_id).is_ok_and(|it| it.dc == dc));
        // Releases of Nomad differ on whether they interpolate the name of a service here.
        let is_written = |login: &Login| {
            !login.is_service() || group.all_services().any(|it| it.name == login.name)
        };
        let logins = Login::to_consul(cluster, group).into_iter().filter(is_written);
        for name in logins.map(|it| it.requested_by()).filter(|it| !it.contains("${")).unique() {
            holders.entry(name).or_default().extend(&allocs);
        }
    }
    let mut unpaired = HashMap::<_, HashMap<_, _>>::new();
    for (name, allocs) in holders {
        let times = tokens.get(&name).into_iter().flatten().map(|it| it.create_time).collect_vec();
        let is_one_group = allocs.iter().map(|it| (&it.job_id, &it.task_group)).all_equal();
        for at in without_token(allocs.iter().map(|alloc| alloc.create_time), &times) {
            let fits = |token: &Time| allocs[at].create_time.since(*token) <= CLOCK_SKEW;
            let is_alone = is_one_group || !times.last().is_some_and(fits);
            unpaired.entry(allocs[at].id.clone()).or_default().insert(name.clone(), is_alone);
        }
    }
    Ok(unpaired)
}

/// The indexes of the allocations that are left when each token, oldest first, goes to the
/// allocation that was created last before it.
fn without_token(allocs: impl Iterator<Item = Time>, tokens: &[Time]) -> Vec<usize> {
    let mut left: BTreeSet<_> = allocs.zip(0..).collect();
    for &token in tokens {
        let before = left.range(..=(token, usize::MAX)).next_back();
        let just_after = || left.first().filter(|(created, _)| created.since(token) <= CLOCK_SKEW);
        if let Some(holder) = before.or_else(just_after).copied() {
            left.remove(&holder);
        }
    }
    left.into_iter().map(|(_, index)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left(allocs: &[i64], tokens: &[i64]) -> Vec<usize> {
        let time = |second: &i64| Time(jiff::Timestamp::from_second(*second).unwrap());
        without_token(allocs.iter().map(time), &tokens.iter().map(time).collect_vec())
    }

    #[test]
    fn a_token_belongs_to_the_allocation_just_before_it() {
        assert_eq!(left(&[1000, 1060], &[1001]), [1]);
        assert_eq!(left(&[1000, 1060], &[1061]), [0]);
        assert_eq!(left(&[1000], &[10]), [0]);
    }

    #[test]
    fn a_slow_clock_or_a_second_login_loses_no_token() {
        assert_eq!(left(&[1000, 1060], &[940, 1000]), [0; 0]);
        assert_eq!(left(&[1000, 1060], &[9000, 9001]), [0; 0]);
    }
}
