//! A job can fail because another job, whose service it uses, has changed.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::Dating;
use crate::facts::{Cluster, Group, JobKey};
use crate::finding::{Fault, RecentChange, State};
use crate::model::changes::release::JUST_BEFORE;
use crate::model::what_if::services_used_by;
use crate::rules::deployment::revert;
use crate::snapshot::Time;
use crate::snapshot::nomad::Job;

/// Each costs two requests.
const MAX_CHANGED_JOBS: usize = 5;

/// The latest change to a job that provides, or provided, a service that `user` needs. Only for a
/// fault that has no cause, or whose cause is that a service is missing.
pub(super) fn change(dating: &Dating, user: &Job, fault: &Fault) -> Option<RecentChange> {
    let cluster = dating.cluster;
    let misses_a_service = |state: &State| matches!(state, State::UsedServiceFails(_));
    let has_no_cause = fault.caused_by.iter().any(misses_a_service);
    if !has_no_cause && !fault.explains.iter().any(misses_a_service) {
        return None;
    }
    let used = services_behind(cluster, user);
    let began = dating.since.unwrap_or(cluster.snapshot.taken);
    let is_just_before = |time: Time| time <= began && began.since(time) <= JUST_BEFORE;
    let stubs = (!used.is_empty()).then(|| cluster.job_stubs().ok())??.iter();
    let changed = stubs.filter(|it| it.parent_id.is_empty() && is_just_before(it.submit_time));
    let others = changed.filter(|it| JobKey::from(*it) != JobKey::from(user));
    let latest = others.k_smallest_by_key(MAX_CHANGED_JOBS, |it| Reverse(it.submit_time));
    let mut jobs = latest.filter_map(|stub| cluster.job(&stub.into()).ok()?);
    let provider =
        jobs.find(|job| job.version > 0 && names(cluster, job).any(|it| used.contains(&it)))?;
    // The place of the fault is in the user's job, so no field of this job is at that place.
    let mut change = dating.release(provider, &Fault::note(provider, "")).ok()??;
    change.fields.retain(|field| has_no_cause || field.path.contains("/Services"));
    change.fields.iter_mut().for_each(|field| field.is_involved = !has_no_cause);
    Some(change).filter(|change| !change.fields.is_empty())
}

pub(super) fn name_change(fault: Fault, change: RecentChange) -> Fault {
    let mut fault = revert::name_change(fault, &change);
    fault.changed.push(change);
    fault
}

/// The services that the job uses, and those that their jobs in scope use in turn.
fn services_behind(cluster: &Cluster, user: &Job) -> HashSet<String> {
    let providers = LazyCell::new(|| {
        let declared = cluster.groups().flat_map(Group::all_services);
        declared.filter_map(|it| Some((it.registered_name()?, it.group))).into_group_map()
    });
    let (mut used, mut users) = (HashSet::new(), Group::all_of(user).collect_vec());
    while let Some(group) = users.pop() {
        let new = services_used_by(cluster, group).into_iter().filter(|it| used.insert(it.clone()));
        users.extend(new.filter_map(|name| providers.get(&name)).flatten());
    }
    used
}

/// The names of the job's services, in this version and in earlier ones.
fn names<'a>(cluster: &Cluster<'a>, job: &'a Job) -> impl Iterator<Item = String> + use<'a> {
    let declared = Group::all_of(job).flat_map(Group::all_services);
    let versions = cluster.history_of(job).ok().flatten().into_iter().flat_map(|it| &it.versions);
    let fields = versions.flat_map(|version| &version.fields);
    let is_name =
        |path: &str| matches!(path.rsplit('/').collect_vec()[..], ["Name", _, "Services", ..]);
    let earlier = fields.filter(move |(path, _)| is_name(path));
    let earlier = earlier.map(|(_, value)| value.shown.trim_matches('"').to_owned());
    declared.filter_map(|service| service.registered_name()).chain(earlier)
}
