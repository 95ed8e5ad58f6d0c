//! CSI plugins and volumes.

use super::{Cluster, Group, JobKey, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Plugin, Volume};

impl<'s> Cluster<'s> {
    pub fn plugins(&self) -> Seen<Vec<&'s Plugin>> {
        Ok(self
            .get_some(nomad::plugins())?
            .iter()
            .filter_map(|stub| self.find(nomad::plugin(&stub.id)).ok()?)
            .collect())
    }

    pub fn volumes_of(&self, plugin: &str) -> Seen<Vec<&'s Volume>> {
        Ok(self.get(nomad::volumes())?.iter().filter(|volume| volume.plugin_id == plugin).collect())
    }

    /// The groups that ask for a volume.
    pub fn users_of(&self, volume: &Volume) -> Seen<Vec<Group<'s>>> {
        let base = volume.id.rsplit_once('[').map_or(volume.id.as_str(), |(base, _)| base);
        let asks = |group: &Group| {
            let mut requests = group.volumes.values().filter(|request| request.r#type == "csi");
            requests
                .any(|request| request.source == if request.per_alloc { base } else { &volume.id })
        };
        let jobs = self
            .all_jobs()?
            .into_iter()
            .filter(|job| JobKey::from(*job) == JobKey::new(&volume.namespace, &job.id));
        Ok(jobs.flat_map(Group::all_of).filter(asks).collect())
    }
}
