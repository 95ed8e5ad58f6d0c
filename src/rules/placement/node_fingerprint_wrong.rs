use crate::model::placement::{Need, Resource};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "node-fingerprint-wrong",
    title: "A node reports far less CPU or disk than it has, and a job is blocked",
    fault: "Nomad could not detect the CPU frequency, for example on ARM without `dmidecode`. Or \
        Nomad measured the disk once at startup, when less space was free.",
    not_a_fault: "A low total that blocks no job.",
    fix: "For CPU, install `dmidecode` or set `cpu_total_compute`. For disk, restart the client so \
        that it measures the disk again.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    const MIN_MHZ_PER_CORE: i64 = 300;
    const MAX_NODES_CHECKED: usize = 3;
    for (row, _) in case.blame.nodes.iter().take(MAX_NODES_CHECKED) {
        let node = case.cluster.node(&row.id)?;
        let (has, cause, fix, keys): (_, _, _, &[&str]) = match case.blame.need {
            Need::Resource(Resource::Cpu, _) => {
                let cores = node
                    .attribute("cpu.numcores")
                    .and_then(|cores| cores.parse::<i64>().ok())
                    .unwrap_or(0);
                let total = node.node_resources.cpu.cpu_shares;
                if total >= cores.saturating_mul(MIN_MHZ_PER_CORE) {
                    continue;
                }
                (
                    format!("{total} MHz for {cores} cores"),
                    "Nomad could not detect the CPU frequency",
                    "install dmidecode or set client.cpu_total_compute, and restart the client",
                    &["client.cpu_total_compute"],
                )
            }
            Need::Resource(Resource::Disk, asked) => {
                let usage = case
                    .cluster
                    .find(nomad::node_usage(&row.id))?
                    .and_then(|usage| usage.alloc_dir_stats.as_ref());
                let (free, total) = (
                    usage.map_or(0, |disk| (disk.available >> 20) as i64),
                    node.node_resources.disk.mb,
                );
                if free < *asked || free / 2 < total {
                    continue;
                }
                (
                    format!("{total} MB of disk while {free} MB are free"),
                    "Nomad measures the disk only once, when the client starts",
                    "restart the client. A reload does not measure the disk again",
                    &["client.disk_free_mb", "client.disk_total_mb"],
                )
            }
            _ => return Ok(None),
        };
        let fault = Fault::warning(node, format!("node {} reports {has}", node.name))
            .seen(nomad::node(&node.id), format!("NodeResources has {has}"))
            .explains([State::FingerprintWrong(node.id.clone())]);
        let settings = AgentSettings::of_node(case.cluster, node);
        let agent = AgentSteps::of_node(case.cluster, &node.id, &node.name);
        let key = keys.iter().find(|key| settings.value(key).is_some());
        let lacks_frequency = matches!(case.blame.need, Need::Resource(Resource::Cpu, _))
            && node.attribute("cpu.frequency").is_none_or(|mhz| mhz == "0");
        let edit = match key {
            Some(key) if !lacks_frequency => Some(agent.remove(key)),
            _ => lacks_frequency.then(|| {
                let set = agent.set("client.cpu_total_compute", "<MHZ>");
                set.blank("<MHZ>", "the number of cores times the MHz of one core")
            }),
        };
        let fault = match key {
            Some(key) => fault
                .cause(format!("{key} replaces the value that Nomad would measure"))
                .set_by(&settings, [key])
                .fix(Risk::Safe, format!("raise or remove {key}, and restart the client")),
            None => fault.likely().cause(cause).fix(Risk::Safe, fix),
        };
        return Ok(Some(fault.steps(edit).step(agent.restart())));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the job asks for CPU instead of memory.
    fn short_of_cpu(node_mhz: i64) -> Fixture {
        Fixture::recorded("placement-basics-7")
            .edit_group("report-builder", |group| {
                group["Tasks"][0]["Resources"] = serde_json::json!({"CPU": 9000})
            })
            .edit("nomad /v1/node/", |node| {
                node["Attributes"]["cpu.numcores"] = "4".into();
                node["NodeResources"]["Cpu"]["CpuShares"] = node_mhz.into();
            })
    }

    #[test]
    fn very_few_mhz_per_core_is_a_wrong_fingerprint() {
        let setting = |mhz: i64| {
            short_of_cpu(mhz).edit("nomad /v1/agent/self", |agent| {
                agent["Settings"]["values"]["client.cpu_total_compute"] = mhz.into()
            })
        };
        setting(0).fires(&RULE, &["0 MHz for 4 cores", "dmidecode"]);
        setting(150).fires(&RULE, &["client.cpu_total_compute replaces"]);
    }

    #[test]
    fn a_node_that_is_only_too_small_is_no_fault() {
        short_of_cpu(8000).silent(&RULE);
    }
}
