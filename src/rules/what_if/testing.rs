//! A recorded cluster of three machines, and the steps to ask about.
//!
//! node-1 runs `proxy`, `shop`, `orders` and `web`. node-2 runs `web`, `cache`, `queue` twice and
//! the batch job `report`. node-3 is ineligible, and runs `ledger` on a host volume.

use serde_json::{Value, json};

use crate::facts::{JobKey, Outage, Overlay, WhatIf};
use crate::rules::Rule;
use crate::rules::job_file::testing::submission;
use crate::rules::testing::Fixture;
use crate::snapshot::nomad::NodeStub;

pub fn cluster() -> Fixture {
    Fixture::recorded("what-if-1")
}

/// Edited: node-3 is eligible.
pub fn open_cluster() -> Fixture {
    cluster().edit_each("nomad /v1/nodes", |node| node["SchedulingEligibility"] = "eligible".into())
}

/// The jobs of the scenario `what-if-replacements`, before any fix.
pub fn replacements() -> Fixture {
    Fixture::recorded("what-if-replacements-1")
}

impl Fixture {
    pub fn draining(self, name: &str) -> Self {
        self.without(&[name], Outage::drain)
    }

    pub fn losing(self, names: &[&str]) -> Self {
        self.without(names, Outage::loss)
    }

    pub fn stopping(self, job: &str) -> Self {
        self.what_if(WhatIf::Stop(JobKey::new("", job)))
    }

    pub fn what_if(mut self, step: WhatIf) -> Self {
        self.scope.overlay.what_if = Some(step);
        self
    }

    pub fn next_version(mut self, file: &str) -> Self {
        self.scope.overlay = Overlay::submitting(vec![submission(file)]);
        self
    }

    /// Changes what the job's next allocation asks for.
    pub fn asking(self, job: &str, resource: &str, amount: Value) -> Self {
        self.edit_group(job, |group| group["Tasks"][0]["Resources"][resource] = amount.clone())
    }

    pub fn edit_node(self, name: &str, change: impl Fn(&mut Value)) -> Self {
        let named = |node: &mut Value| {
            if node["Name"] == name {
                change(node);
            }
        };
        self.edit("nomad /v1/node/", named).edit_each("nomad /v1/nodes", named)
    }

    pub fn only_on_node_2(self, jobs: &[&str]) -> Self {
        self.only_on("node-2", jobs)
    }

    /// Removes the allocations of all other jobs from the node.
    pub fn only_on(self, node: &str, jobs: &[&str]) -> Self {
        self.edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
            if alloc["NodeName"] == node && jobs.iter().all(|job| alloc["JobID"] != *job) {
                alloc["ClientStatus"] = json!("complete");
            }
        })
    }

    pub fn summaries(&self, rule: &Rule) -> Vec<String> {
        self.faults(rule).into_iter().map(|fault| fault.summary).collect()
    }

    fn without(self, names: &[&str], outage: fn(String, &[&NodeStub]) -> Outage) -> Self {
        let outage = self.ask(|cluster| {
            let nodes = cluster.nodes().unwrap().iter();
            let nodes: Vec<_> = nodes.filter(|node| names.contains(&node.name.as_str())).collect();
            outage(names.join(" and "), &nodes)
        });
        self.what_if(WhatIf::Outage(outage))
    }
}
