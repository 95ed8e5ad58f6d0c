use crate::model::placement::{CsiProblem, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "csi-topology-mismatch",
    title: "No suitable node is in a CSI volume's zone",
    fault: "The plugin is healthy, but the volume is accessible only from some zones. No suitable \
        node is in one of those zones. Before Nomad 1.9.4, a node with additional topology \
        segments does not match either.",
    not_a_fault: "A volume without topologies.",
    fix: "Add a suitable node in the volume's zone.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::CsiVolume { id, plugin, problem: CsiProblem::Topology } = case.blame.need else {
        return Ok(None);
    };
    let namespace = case.group.job_key().namespace;
    let volumes = case
        .cluster
        .volumes_of(plugin)?
        .into_iter()
        .filter(|volume| volume.id == *id && volume.namespace == namespace);
    let zones: Vec<_> = volumes
        .flat_map(|volume| volume.topologies.iter().flatten())
        .map(ToString::to_string)
        .collect();
    let fault = case
        .fault(format!("no node for {} can reach CSI volume \"{id}\"", case.group))
        .also([Subject::new(Kind::Plugin, plugin)])
        .cause(format!(
            "the volume is in {}, but no suitable node is in the volume's zone",
            zones.join(" or ")
        ))
        .in_job_file(case.group.job, format!("{}/Volumes", case.group.path()))
        .underlining(id, None)
        .fix(
            Risk::Safe,
            "add a node in the volume's zone, or allow the job to run on a node in that zone",
        );
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::csi::testing::with_volume;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    fn node_in(zone: &str) -> Fixture {
        with_volume(|volume| volume["Topologies"] = json!([null, {"Segments": {"zone": "a"}}]))
            .edit("nomad /v1/node/", |node| {
                node["CSINodePlugins"]["disks"]["NodeInfo"]["AccessibleTopology"] =
                    json!({"Segments": {"zone": zone, "os": "linux"}});
            })
    }

    #[test]
    fn shows_both_zones() {
        node_in("b").fires(&RULE, &["is in zone=a", "zone=b"]);
    }

    #[test]
    fn additional_segments_on_the_node_matter_only_before_1_9_4() {
        node_in("a").silent(&RULE);
        node_in("a")
            .edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Version"]["Version"] = "1.9.3".into()
            })
            .fires(&RULE, &["os=linux"]);
    }
}
