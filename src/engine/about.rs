//! What a report says about the cluster, and about how much was checked.

use itertools::Itertools;

use super::Source;
use crate::facts::{Cluster, JobKey, Overlay};
use crate::finding::About;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::text::prose::plain;

/// Uses only data that the rules have already read. `proposed` is the overlay of all rounds.
pub fn of(cluster: &Cluster, source: Source, proposed: &Overlay) -> About {
    let (jobs, files) = if proposed.is_empty() {
        let config_files = cluster.already_read(local::host()).map_or(0, |host| host.file_count());
        (cluster.jobs_read(), cluster.scope.job_files.len() + config_files)
    } else {
        let jobs = proposed.job_files.iter().map(|file| JobKey::from(&file.job)).unique();
        (jobs.count(), proposed.job_files.len() + proposed.template_files)
    };
    About { nodes: cluster.nodes_read(), jobs, files, ..of_connection(cluster, source) }
}

/// Without the counts of what was checked.
pub fn of_connection(cluster: &Cluster, source: Source) -> About {
    let (connection, taken) = (&cluster.snapshot.connection, cluster.snapshot.taken);
    let nomad_agent = cluster.already_read(nomad::agent());
    let region = (cluster.already_read(nomad::members()).and_then(|_| cluster.region().ok()))
        .or(nomad_agent.map(|agent| agent.config.region.as_str()));
    let shown = |address: &String| (!address.is_empty()).then(|| plain(address));
    let is_consul_alone = cluster.is_consul_alone();
    let has_consul = is_consul_alone || cluster.already_read(consul::services("")).is_some();
    About {
        source: match source {
            Source::Live => "live",
            Source::Snapshot => "snapshot",
            Source::Demo => "demo",
            Source::Offline => "offline",
        },
        taken: taken.to_string(),
        age: (source == Source::Snapshot).then(|| jiff::Timestamp::now().duration_since(taken.0)),
        nomad_address: shown(&connection.nomad).filter(|_| !is_consul_alone),
        nomad_version: nomad_agent.map(|agent| plain(&agent.config.version.version)),
        region: region.map(plain),
        consul_address: shown(&connection.consul).filter(|_| has_consul),
        consul_version: cluster.consul_agent_if_read().map(|agent| plain(&agent.config.version)),
        ..About::default()
    }
}
