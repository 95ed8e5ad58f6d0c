//! The networks of a group and its tasks.

use std::collections::BTreeSet;

use super::{Validator, inner, known};
use crate::parse::job::Node;

impl Validator<'_> {
    pub(super) fn networks(&mut self, group: &Node) {
        group.blocks("Networks").for_each(|network| self.network(network));
        let of_group = || group.blocks("Networks").flat_map(ports);
        let of_tasks = || {
            let resources = group.blocks("Tasks").map(|task| task.nearest("Resources"));
            resources.flat_map(|resources| resources.blocks("Networks")).flat_map(ports)
        };
        self.distinct(of_group(), "Label", "the port label");
        // Two tasks can use the same label.
        of_tasks()
            .for_each(|port| self.distinct(of_group().chain([port]), "Label", "the port label"));
        let mut taken = BTreeSet::new();
        for port in of_group().chain(of_tasks()) {
            let number = port.number("Value").filter(|number| *number > 0.0);
            let Some((number, network)) = number.zip(known(port, "HostNetwork")) else { continue };
            self.within(port, "Value", "static", 1.0, 65535.0);
            if !taken.insert((number as u64, network)) && !port.flag("IgnoreCollision") {
                self.refuse(
                    port.nearest("Value"),
                    format!("static port {number} is reserved twice"),
                    "keep one port block for this number. One port covers both TCP and UDP",
                );
            }
        }
    }

    fn network(&mut self, network: &Node) {
        for port in ports(network) {
            self.within(port, "To", "to", -1.0, 65535.0);
            if known(network, "Mode").is_some_and(|mode| mode != "host") {
                self.forbids(
                    port,
                    "a port outside host mode",
                    "IgnoreCollision",
                    "ignore_collision",
                );
            }
        }
        self.refuse_if(
            known(network, "Hostname").is_some_and(|name| !name.contains("${") && !is_domain(name)),
            network.nearest("Hostname"),
            "hostname is not a valid DNS name",
            "write a name whose parts between the dots have 1 to 63 characters",
        );
        for (key, value) in inner(network, "CNI/Args").into_iter().flat_map(Node::entries) {
            self.refuse_if(
                key.contains(';') || value.as_text().is_some_and(|text| text.contains(';')),
                network.nearest("CNI/Args"),
                "a CNI argument cannot contain a semicolon",
                "write each argument as its own entry of args",
            );
        }
    }
}

fn is_domain(name: &str) -> bool {
    let mut parts = name.strip_suffix('.').unwrap_or(name).split('.');
    name == "." || name.len() <= 255 && parts.all(|part| (1..=63).contains(&part.len()))
}

pub(super) fn ports(network: &Node) -> impl Iterator<Item = &Node> {
    network.blocks("ReservedPorts").chain(network.blocks("DynamicPorts"))
}
