//! Services, their checks and their `connect` blocks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::group::ports;
use super::{Validator, known, may_be_absent};
use crate::model::job_file::defaults::SECOND;
use crate::model::job_file::sidecars::is_isolated;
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
        service.blocks("Checks").for_each(|check| self.check(check, service));
    }

    fn check(&mut self, check: &Node, service: &Node) {
        self.needs(check, "a check", "Type", "type");
        let kind = check.text("Type").to_lowercase();
        let kinds: &[&str] = match service.text("Provider") {
            "nomad" => &["http", "tcp"],
            _ => &["http", "tcp", "grpc", "script"],
        };
        if !kinds.contains(&kind.as_str()) {
            return self.one_of(check, "Type", "this provider's check type", kinds);
        }
        match kind.as_str() {
            "http" => self.needs(check, "an HTTP check", "Path", "path"),
            "script" => self.needs(check, "a script check", "Command", "command"),
            _ => {}
        }
        if kind != "script" && service.get("PortLabel").is_none() {
            self.needs(check, "a check of a service without a port", "PortLabel", "port");
        }
        let url = kind == "http"
            && ["http://", "https://"].iter().any(|s| check.text("Path").starts_with(s));
        self.refuse_if(
            url,
            check.nearest("Path"),
            "a check's path cannot be a whole URL",
            "write only the part of the URL that follows the host and port",
        );
        for (field, key) in [("Interval", "interval"), ("Timeout", "timeout")] {
            self.needs(check, "a check", field, key);
            if check.number(field).is_some_and(|duration| duration < SECOND) {
                self.refuse(
                    check.nearest(field),
                    format!("{key} is less than 1s"),
                    format!("set {key} to 1s or more, with a unit, such as \"10s\""),
                );
            }
        }
        self.one_of(check, "InitialStatus", "initial_status", &["passing", "warning", "critical"]);
        self.one_of(
            check,
            "OnUpdate",
            "on_update",
            &["require_healthy", "ignore_warnings", "ignore"],
        );
        let sidecar = service.at("Connect/SidecarService");
        let is_tcp_with_sidecar =
            kind == "tcp" && sidecar.is_some_and(|sidecar| sidecar.as_map().is_some());
        self.refuse_if(
            is_tcp_with_sidecar,
            check.nearest("Type"),
            "a service with a sidecar cannot have a TCP check",
            "use an HTTP or gRPC check with expose = true, or a script check",
        );
        let has_no_sidecar =
            check.flag("Expose") && sidecar.is_none() && !may_be_absent(service, "Connect");
        self.refuse_if(
            has_no_sidecar,
            check.nearest("Expose"),
            "expose needs a sidecar",
            "remove expose, or add a sidecar_service block",
        );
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
        self.distinct(service.blocks("Checks"), "Name", "the check name");
        let owners = [group, task.nearest("Resources")];
        let networks = || owners.into_iter().flat_map(|owner| owner.blocks("Networks"));
        let may_have_more_ports = owners.iter().any(|owner| may_be_absent(owner, "Networks"))
            || may_be_absent(task, "Resources")
            || networks().any(|network| may_be_absent(network, "DynamicPorts"));
        let labels = networks().flat_map(ports).map(|port| port.text("Label"));
        let labels: Vec<_> = labels.chain(may_have_more_ports.then_some(UNKNOWN)).collect();
        let network_checks =
            service.blocks("Checks").filter(|check| check.text("Type") != "script");
        for user in std::iter::once(service).chain(network_checks) {
            let (port, mode) = (user.text("PortLabel"), user.text("AddressMode"));
            match port.parse::<u32>() {
                Ok(_) if mode == "driver" || mode.contains(UNKNOWN) => {}
                Ok(_) => self.refuse(
                    user.nearest("PortLabel"),
                    "in a task, a port number needs address_mode = \"driver\"",
                    "use the label of a port instead of the number",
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

    fn group_service(&mut self, service: &Node, group: &Node) {
        self.one_of(
            service,
            "AddressMode",
            "in a group, address_mode",
            &["auto", "host", "alloc", "alloc_ipv6"],
        );
        let tasks = group.blocks("Tasks").map(|task| task.text("Name"));
        let tasks: Vec<_> = tasks.chain(may_be_absent(group, "Tasks").then_some(UNKNOWN)).collect();
        for check in service.blocks("Checks") {
            self.one_of(
                check,
                "AddressMode",
                "a check's address_mode",
                &["host", "alloc", "alloc_ipv6", "driver"],
            );
            self.declared(check, "TaskName", "task", &tasks);
            if check.text("Type") == "script" {
                self.needs(check, "a script check in a group's service", "TaskName", "task");
            }
        }
        if let Some(connect) = service.get("Connect").filter(|connect| connect.as_map().is_some()) {
            self.connect(connect, service, group);
        }
    }

    fn connect(&mut self, connect: &Node, service: &Node, group: &Node) {
        self.refuse_if(
            service.text("Provider") == "nomad",
            connect,
            "the mesh needs the consul provider",
            "remove provider = \"nomad\"",
        );
        if ["Native", "SidecarService", "Gateway"].iter().any(|key| may_be_absent(connect, key)) {
            return;
        }
        let (sidecar, gateway) = (connect.get("SidecarService"), connect.get("Gateway"));
        let roles = sidecar.iter().chain(&gateway).count() + usize::from(connect.flag("Native"));
        self.refuse_if(
            roles != 1,
            connect,
            "a connect block needs exactly one of sidecar_service, gateway and native",
            "for a sidecar, write `sidecar_service {}` in the connect block",
        );
        if connect.flag("Native") && group.blocks("Tasks").count() > 1 {
            self.needs(service, "a native service among several tasks", "TaskName", "task");
        }
        let networks: Vec<_> = group.blocks("Networks").collect();
        let fits = |network: &Node| {
            is_isolated(network)
                || gateway.is_some() && network.text("Mode") == "host"
                || network.text("Mode").contains(UNKNOWN)
        };
        if sidecar.or(gateway).is_some()
            && !may_be_absent(group, "Networks")
            && !matches!(networks[..], [only] if fits(only))
        {
            let at = networks.first().map_or(connect, |network| network.nearest("Mode"));
            self.refuse(
                at,
                "a group with a proxy needs exactly one network, in bridge mode",
                "write `network { mode = \"bridge\" }` in the group. A gateway can also use \
                    \"host\"",
            );
        }
        for named in [service, group].into_iter().filter(|_| sidecar.is_some()) {
            let upper = known(named, "Name").is_some_and(|name| name.contains(char::is_uppercase));
            self.refuse_if(
                upper,
                named.nearest("Name"),
                "with a sidecar, the service's and the group's names must be in lower case",
                "write this name in lower case",
            );
        }
        for listener in connect.nearest("Gateway/Ingress").blocks("Listeners") {
            self.needs(listener, "a listener", "Port", "port");
            self.needs(listener, "a listener", "Services", "service");
            self.one_of(listener, "Protocol", "protocol", &["tcp", "http", "http2", "grpc"]);
            for routed in listener.blocks("Services").filter(|_| listener.text("Protocol") == "tcp")
            {
                let by_host =
                    routed.text("Name") == "*" || routed.get("Hosts").is_some_and(Node::is_known);
                self.refuse_if(
                    by_host,
                    routed,
                    "a TCP listener cannot route by host or to \"*\"",
                    "set the listener's protocol to \"http\"",
                );
            }
        }
    }

    fn upstream_listeners(&mut self, group: &Node) {
        let proxies = group.blocks("Services").filter_map(|s| s.at("Connect/SidecarService/Proxy"));
        let mut taken = BTreeSet::new();
        for upstream in proxies.flat_map(|proxy| proxy.blocks("Upstreams")).filter(|u| u.is_known())
        {
            let port = upstream.number("LocalBindPort").unwrap_or_default() as i64;
            let twice = !taken.insert((
                upstream.text("LocalBindSocketPath"),
                upstream.text("LocalBindAddress"),
                port,
            ));
            self.refuse_if(
                twice,
                upstream.nearest("LocalBindPort"),
                "another upstream of the group listens on the same port",
                "give each upstream a different local_bind_port",
            );
        }
    }
}
