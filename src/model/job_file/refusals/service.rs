//! The services of a group and its tasks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::check::uses_port;
use super::network::ports;
use super::{Validator, inner, known, may_be_absent};
use crate::parse::job::{Node, UNKNOWN};
use crate::text::secret::pattern;

impl Validator<'_> {
    pub(super) fn services(&mut self, group: &Node) {
        let of_tasks =
            group.blocks("Tasks").flat_map(|t| t.blocks("Services").map(move |s| (s, Some(t))));
        let all: Vec<_> = group.blocks("Services").map(|s| (s, None)).chain(of_tasks).collect();
        let first_provider = all.iter().find_map(|(service, _)| known(service, "Provider"));
        let mut seen = BTreeSet::new();
        for (service, task) in all {
            self.service(service);
            let provider = known(service, "Provider").filter(|p| matches!(*p, "consul" | "nomad"));
            let mixed = provider.is_some() && provider != first_provider;
            self.refuse_if(
                mixed,
                service.nearest("Provider"),
                "the services of a group must share one provider",
                "set the same provider on every service of the group. The default is consul",
            );
            let id = [
                service.text("Name"),
                service.text("PortLabel"),
                task.map_or("", |t| t.text("Name")),
            ];
            let twice = !id.concat().contains(UNKNOWN) && !seen.insert(id);
            self.refuse_if(
                twice,
                service,
                "another service here has the same name and port",
                "give each service a different name",
            );
            match task {
                Some(task) => self.task_service(service, task, group),
                None => self.group_service(service, group),
            }
        }
        self.upstream_listeners(group);
    }

    fn service(&mut self, service: &Node) {
        static RUN_TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{[a-zA-Z0-9_.-]+\}"));
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?$"));
        if let Some(name) = known(service, "Name")
            .filter(|name| !NAME.is_match(&RUN_TIME.replace_all(name, "ENV-VAR")))
        {
            self.refuse(
                service.nearest("Name"),
                format!("\"{name}\" cannot be a service's name"),
                "set name to at most 63 letters, digits and dashes, with no dash at the start or \
                    end",
            );
        }
        self.one_of(service, "Provider", "provider", &["consul", "nomad"]);
        let has_address_and_mode = known(service, "Address").is_some()
            && known(service, "AddressMode").is_some_and(|mode| mode != "auto");
        self.refuse_if(
            has_address_and_mode,
            service.nearest("AddressMode"),
            "a service with an address cannot have an address_mode",
            "remove either address or address_mode",
        );
        self.one_of(
            service,
            "OnUpdate",
            "on_update",
            &["require_healthy", "ignore_warnings", "ignore"],
        );
        if service.text("Provider") == "consul" {
            let kinds = ["api-gateway", "ingress-gateway", "mesh-gateway", "terminating-gateway"];
            self.one_of(service, "Kind", "kind", &kinds);
        }
        if let Some(identity) = inner(service, "Identity") {
            self.needs(identity, "a service's identity", "Audience", "aud");
            // The servers name the identity only for a service in Consul.
            if service.text("Provider") == "nomad" {
                self.needs(identity, "the identity of a Nomad service", "Name", "name");
            }
        }
        service.blocks("Checks").for_each(|check| self.check(check, service));
    }

    fn task_service(&mut self, service: &Node, task: &Node, group: &Node) {
        if let Some(connect) = service.get("Connect").filter(|connect| connect.as_map().is_some()) {
            self.refuse(
                connect,
                "only a group's service can have a connect block",
                "move the service to the group",
            );
        }
        self.one_of(service, "AddressMode", "in a task, address_mode", &["auto", "host", "driver"]);
        let names = known(service, "TaskName").zip(known(task, "Name"));
        self.refuse_if(
            self.has("service-of-other-task") && names.is_some_and(|(named, own)| named != own),
            service.nearest("TaskName"),
            "a task's service cannot name another task",
            "remove task, or move the service to the group",
        );
        self.distinct(service.blocks("Checks"), "Name", "the check name");
        let owners = [group, task.nearest("Resources")];
        let networks = || owners.into_iter().flat_map(|owner| owner.blocks("Networks"));
        let may_have_more_ports = owners.iter().any(|owner| may_be_absent(owner, "Networks"))
            || may_be_absent(task, "Resources")
            || networks().any(|network| may_be_absent(network, "DynamicPorts"));
        let labels = networks().flat_map(ports).map(|port| port.text("Label"));
        let labels: Vec<_> = labels.chain(may_have_more_ports.then_some(UNKNOWN)).collect();
        let network_checks = service.blocks("Checks").filter(|check| uses_port(check));
        for user in std::iter::once(service).chain(network_checks) {
            let mode = user.text("AddressMode");
            let user = if user.get("PortLabel").is_some() { user } else { service };
            let port = user.text("PortLabel");
            match port.parse::<u32>() {
                Ok(_) if mode == "driver" || mode.contains(UNKNOWN) => {}
                Ok(_) => self.refuse(
                    user.nearest("PortLabel"),
                    "in a task, a port number needs address_mode = \"driver\"",
                    "use the label of a port instead of the number. Or set address_mode in the \
                        service and in each check",
                ),
                Err(_) => self.declared(user, "PortLabel", "port", &labels),
            }
        }
        for check in service.blocks("Checks") {
            self.one_of(
                check,
                "AddressMode",
                "in a task, a check's address_mode",
                &["host", "driver"],
            );
        }
    }

    pub(super) fn names_a_task(&mut self, block: &Node, group: &Node) {
        let tasks = group.blocks("Tasks").map(|task| task.text("Name"));
        let tasks: Vec<_> = tasks.chain(may_be_absent(group, "Tasks").then_some(UNKNOWN)).collect();
        self.declared(block, "TaskName", "task", &tasks);
    }

    fn group_service(&mut self, service: &Node, group: &Node) {
        let ipv6 = (self.release >= (1, 10, 4)).then_some("alloc_ipv6");
        let modes =
            |other| ["host", "alloc"].into_iter().chain(ipv6).chain(other).collect::<Vec<_>>();
        self.one_of(service, "AddressMode", "in a group, address_mode", &modes(Some("auto")));
        for check in service.blocks("Checks") {
            let driver = known(check, "TaskName").is_none().then_some("driver");
            self.one_of(check, "AddressMode", "a check's address_mode", &modes(driver));
            self.names_a_task(check, group);
            if check.text("Type") == "script" {
                self.needs(check, "a script check in a group's service", "TaskName", "task");
            }
        }
        if let Some(connect) = service.get("Connect").filter(|connect| connect.as_map().is_some()) {
            self.connect(connect, service, group);
        }
    }
}
