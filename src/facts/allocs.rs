//! Allocations, by job, node and ID.

use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use super::{Cluster, Group, JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Job, Reservation};

impl<'s> Cluster<'s> {
    /// Every allocation that the token may see. On a large cluster this is the costliest read.
    pub fn allocs(&self) -> Seen<&'s [Alloc]> {
        self.or_empty(self.get(nomad::allocs()))
    }

    /// Includes ended allocations and older job versions. A proposed job has no allocations.
    pub fn allocs_of_job(&self, job: &Job) -> Seen<Vec<&'s Alloc>> {
        if job.proposed { Ok(Vec::new()) } else { self.allocs_of_key(&job.into()) }
    }

    /// Includes ended allocations and older job versions.
    pub fn allocs_of_key(&self, key: &JobKey) -> Seen<Vec<&'s Alloc>> {
        if self.uses_list_of_allocs() {
            self.allocs_by("allocs by job", |alloc| alloc.into(), key)
        } else {
            Ok(self.get(nomad::job_allocs(&key.id, &key.namespace))?.iter().collect())
        }
    }

    /// Includes ended allocations and older job versions. A proposed job has no allocations.
    pub fn allocs_of(&self, group: Group) -> Seen<Vec<&'s Alloc>> {
        if !group.job.proposed && self.uses_list_of_allocs() {
            let key = (group.job_key(), group.name.clone());
            return self.allocs_by(
                "allocs by group",
                |a| (a.into(), a.task_group.to_string()),
                &key,
            );
        }
        let mut allocs = self.allocs_of_job(group.job)?;
        allocs.retain(|alloc| alloc.task_group == group.name);
        Ok(allocs)
    }

    pub fn allocs_on(&self, node_id: &str) -> Seen<Vec<&'s Alloc>> {
        if self.scope.has_surroundings && self.nodes_of_jobs()?.contains(node_id) {
            let nearby = self.allocs_on_nodes_in_scope()?;
            if !self.uses_list_of_allocs() {
                return Ok(nearby.iter().filter(|alloc| alloc.node_id == node_id).collect());
            }
        }
        self.allocs_by("allocs by node", |alloc| alloc.node_id.clone(), &node_id.to_owned())
    }

    /// `None` proves that the allocation is gone only if [`Cluster::sees_namespace`] holds for
    /// every namespace.
    pub fn alloc(&self, id: &str) -> Seen<Option<&'s Alloc>> {
        let allocs = self.allocs()?;
        // A sorted index, because a copy of 50,000 IDs would take several megabytes.
        let index = self.cached("allocs by id", || {
            Ok((0..allocs.len()).sorted_unstable_by_key(|&at| &allocs[at].id).collect_vec())
        })?;
        let found = index.binary_search_by_key(&id, |&at| &allocs[at].id);
        Ok(found.ok().map(|at| &allocs[index[at]]))
    }

    /// An allocation's ports and network address. This makes a request, so call it only for
    /// suspects.
    pub fn reservation(&self, alloc: &Alloc) -> Seen<&'s Reservation> {
        self.get(nomad::alloc(&alloc.id, &alloc.namespace))
    }

    /// A question about a few jobs avoids the full list, unless the list has already been read.
    pub(super) fn uses_list_of_allocs(&self) -> bool {
        self.scope.jobs.is_empty() || self.already_read(nomad::allocs()).is_some()
    }

    fn allocs_by<K>(&self, name: &str, key_of: fn(&Alloc) -> K, key: &K) -> Seen<Vec<&'s Alloc>>
    where
        K: Eq + Hash + 'static,
    {
        let allocs = self.allocs()?;
        let index = self.cached(name, || {
            let mut index = HashMap::<K, Vec<usize>>::new();
            allocs
                .iter()
                .enumerate()
                .for_each(|(at, alloc)| index.entry(key_of(alloc)).or_default().push(at));
            Ok(index)
        })?;
        Ok(index.get(key).into_iter().flatten().map(|&at| &allocs[at]).collect())
    }

    /// The first few running allocations of a group, as a sample.
    pub fn shown_allocs(&self, group: Group) -> Seen<Vec<&'s Alloc>> {
        let running = self.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_running());
        Ok(running
            .k_smallest_by_key(3, |alloc| (alloc.name.len(), &alloc.name, &alloc.id))
            .collect())
    }

    /// A snapshot has every allocation's ports, but the network address of only a few.
    pub fn addresses_of(&self, group: Group, alloc: &Alloc) -> Seen<&'s Reservation> {
        let listed =
            || self.already_read(nomad::reservations())?.iter().find(|held| held.id == alloc.id);
        let single = self.already_read(nomad::alloc(&alloc.id, &alloc.namespace));
        match single.or_else(|| if group.has_own_network() { None } else { listed() }) {
            Some(held) => Ok(held),
            None => self.reservation(alloc).or_else(|gap| listed().ok_or(gap)),
        }
    }

    /// As many allocations as could be listed. What is missing is listed as not checked.
    pub fn visible_allocs(&self) -> Seen<&'s [Alloc]> {
        self.or_empty(self.get_some(nomad::allocs()))
    }

    /// A job's allocations from a separate request, which is newer than the full list.
    pub fn allocs_read_again(&self, key: &JobKey) -> Seen<&'s [Alloc]> {
        Ok(self.get(nomad::job_allocs(&key.id, &key.namespace))?)
    }

    /// Requests one allocation by ID, which is reliable even when the full list is out of date.
    pub fn alloc_exists(&self, id: &str) -> Seen<bool> {
        Ok(self.find(nomad::alloc(id, ""))?.is_some())
    }

    /// The resources and ports that each allocation holds on its node.
    pub fn reservations(&self) -> Seen<&'s [Reservation]> {
        Ok(self.get(nomad::reservations())?)
    }
}
