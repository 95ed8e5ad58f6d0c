//! The services that jobs declare, and the names in Nomad's own registry.

use itertools::Itertools;

use super::{Cluster, DeclaredService, Group, Seen};
use crate::snapshot::endpoints::nomad;

impl<'s> Cluster<'s> {
    /// The services in scope, as they are written and as older allocations still run them.
    pub fn versioned_services(&self) -> impl Iterator<Item = DeclaredService<'s>> {
        let with_services = self.groups().filter(|group| group.all_services().next().is_some());
        with_services.flat_map(|group| self.versions_of(group)).flat_map(Group::all_services)
    }

    /// The current version of the group, then the older versions that still run.
    fn versions_of(&self, group: Group<'s>) -> Vec<Group<'s>> {
        let allocs = self.allocs_of(group).unwrap_or_default().into_iter();
        let older =
            allocs.filter(|alloc| alloc.job_version != group.job.version && alloc.is_running());
        let older = older.unique_by(|alloc| alloc.job_version);
        [group].into_iter().chain(older.filter_map(|alloc| self.group_of(alloc).ok()?)).collect()
    }

    pub fn nomad_service_names(&self, namespace: &str) -> Seen<Vec<&'s str>> {
        let lists = self.get(nomad::services())?.iter().filter(|list| list.namespace == namespace);
        Ok(lists.flat_map(|list| &list.services).map(|s| s.service_name.as_str()).collect())
    }
}
