//! The features that only Nomad Enterprise accepts.

use super::{Validator, inner, known};
use crate::parse::job::Node;

impl Validator<'_> {
    pub(super) fn enterprise_features(&mut self, job: &Node) {
        let has_regions = |it: &&Node| it.blocks("Regions").next().is_some();
        self.enterprise(inner(job, "Multiregion").filter(has_regions), "a multiregion block");
        for group in job.blocks("TaskGroups") {
            for owner in std::iter::once(group).chain(group.blocks("Tasks")) {
                let services = owner.blocks("Services").filter(|s| s.text("Provider") == "consul");
                for block in services.chain(owner.get("Consul")).chain(owner.get("Vault")) {
                    let cluster = other_than(block, "Cluster", "default");
                    self.enterprise(cluster, "a cluster other than \"default\"");
                }
            }
            for task in group.blocks("Tasks") {
                let namespace = task.get("Vault").and_then(|it| other_than(it, "Namespace", ""));
                self.enterprise(namespace, "a Vault namespace");
                let numa = task.at("Resources/NUMA");
                self.enterprise(
                    numa.and_then(|it| other_than(it, "Affinity", "none")),
                    "NUMA affinity",
                );
                self.enterprise(inner(task, "Schedule"), "a schedule block");
            }
        }
    }

    fn enterprise(&mut self, used: Option<&Node>, feature: &str) {
        if let Some(node) = used {
            let help = "remove the setting. The cluster's servers run the Community Edition";
            self.refuse(node, format!("{feature} needs Nomad Enterprise"), help);
        }
    }
}

fn other_than<'n>(block: &'n Node, field: &str, default: &str) -> Option<&'n Node> {
    known(block, field).filter(|text| *text != default).and(block.get(field))
}
