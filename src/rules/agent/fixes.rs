//! Steps that the fixes for agents, nodes and servers share.

use std::fmt::Display;
use std::net::IpAddr;

use itertools::Itertools;

use crate::model::agent::{Sign, Suspect};
use crate::model::config::{Identity, all_local_agents};
use crate::parse::error::agent_log::Activity;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::Address;

/// The interfaces of container and VM bridges start with these names.
const LOCAL_BRIDGES: &[&str] = &["docker", "nomad", "cni", "podman", "virbr", "lxdbr", "lxcbr"];
const DATA_DIR: &str = "<DATA_DIR>";

pub fn is_local_bridge(interface: &str) -> bool {
    LOCAL_BRIDGES.iter().any(|start| interface.starts_with(start))
}

impl<'s> Suspect<'s> {
    pub fn steps(&self) -> AgentSteps<'s> {
        AgentSteps::of_local(self)
    }

    /// The step that makes the agent use a changed setting.
    pub fn restart(&self) -> Step {
        if self.has(Sign::NotRunning) { self.steps().start() } else { self.steps().restart() }
    }

    /// A command on this host.
    pub fn run(&self, risk: Risk, words: impl IntoIterator<Item = impl Display>) -> Step {
        Step::run(risk, words).on(self.steps().place)
    }

    pub fn look(&self, words: impl IntoIterator<Item = impl Display>) -> Step {
        Step::look(words).on(self.steps().place)
    }

    /// A command for this Consul agent, even if the operator's shell names another agent.
    pub fn consul_command(&self, risk: Risk, verb: &[&str], arguments: &[&str]) -> Step {
        let url = self.config.api_url().filter(|_| !self.is_connected);
        let address = url.map(|url| format!("-http-addr={url}"));
        let words = ["consul"].iter().chain(verb).copied().chain(address.as_deref());
        self.run(risk, words.chain(arguments.iter().copied()))
    }

    /// `systemctl reload` may need a connection to the agent, and a signal does not.
    pub fn hang_up(&self) -> Step {
        self.run(Risk::Safe, ["kill", "-HUP", &self.pid()]).to(format!("reload {}", self.product()))
    }

    pub fn show_log(&self) -> Step {
        let file = self.log.map(|log| log.source.as_str()).filter(|source| source.contains('/'));
        let step = match file {
            Some(file) => self.look(["tail", "-n", "50", file]),
            None => self.look(["journalctl", "-n", "50", "-t", self.product().program()]),
        };
        step.to("read the end of the agent's log")
    }

    /// The address of this host that other hosts can reach, if there is only one.
    pub fn reachable_address(&self) -> Option<&'s Address> {
        let addresses = self.host.addresses.iter().filter(|it| self.is_reachable(it.ip));
        addresses.filter(|it| it.ip.is_ipv4()).exactly_one().ok()
    }

    pub fn is_reachable(&self, ip: IpAddr) -> bool {
        let mut own = self.host.addresses.iter();
        !ip.is_loopback() && own.any(|it| it.ip == ip && !is_local_bridge(&it.interface))
    }
}

impl AgentSteps<'_> {
    /// Sets a key to a value that only the operator can know.
    pub fn ask(&self, key: &str, blank: &'static str, meaning: impl Display) -> Step {
        self.set(key, blank).blank(blank, meaning)
    }

    pub fn set_address(&self, key: &str, ip: Option<IpAddr>) -> Step {
        match ip {
            Some(ip) => self.set(key, ip.to_string()),
            None => self.ask(key, "<ADDRESS>", "the host's address that other hosts can reach"),
        }
    }

    pub fn ask_for_server(&self, key: &str) -> Step {
        self.set(key, json!(["<SERVER_ADDRESS>"])).blank("<SERVER_ADDRESS>", "a server's address")
    }

    /// `cert_key` ends in `cert_file`.
    pub fn ask_for_certificate(&self, cert_key: &str, meaning: impl Display) -> [Step; 2] {
        let key_key = cert_key.replace("cert_file", "key_file");
        [
            self.ask(cert_key, "<CERT_FILE>", meaning),
            self.ask(&key_key, "<KEY_FILE>", "that certificate's private key"),
        ]
    }

    /// Moves a part of the agent's state out of the way. `path` is unknown for another host, and
    /// `name` is then its place under `data_dir`.
    pub fn move_away(&self, risk: Risk, path: Option<String>, name: &str) -> Step {
        let known = path.is_some();
        let path = path.unwrap_or_else(|| format!("{DATA_DIR}/{name}"));
        let step =
            Step::run(risk, ["mv", "-T", "--backup=numbered", &path, &format!("{path}.old")])
                .on(self.place.clone())
                .to(format!("rename {name}, so that the agent starts without it"));
        if known { step } else { step.blank(DATA_DIR, "the agent's data_dir") }
    }

    /// A check that connects at once would still get the old certificate.
    pub fn reload_certificate(&self) -> [Step; 2] {
        [self.reload(), Step::wait("the agent has loaded the certificate", 5)]
    }

    pub fn move_raft_state(&self) -> Step {
        let name = if self.product == Product::Nomad { "server/raft" } else { "raft" };
        self.move_away(Risk::RisksData, self.state_path().map(|path| path + "/raft"), name)
    }

    /// For an agent that is known to be a server, which nclu cannot always tell from its name.
    pub fn restart_server(&self) -> Step {
        let mut step = self.restart();
        step.risk = Risk::MayInterrupt;
        step
    }
}

/// The agent that nclu talks to.
pub fn connected_steps<'s>(cluster: &Cluster<'s>, product: Product) -> AgentSteps<'s> {
    let locals = cluster.optionally(|| all_local_agents(cluster)).unwrap_or_default();
    let local = locals.iter().find(|local| {
        local.agent.product == product
            && matches!(local.identity, Identity::ConnectedNomad(_) | Identity::ConnectedConsul(_))
    });
    let name = || match product {
        Product::Nomad => cluster.without_gaps(|| cluster.agent()).map(|agent| {
            let address = agent.config.advertise_addrs.http.rsplit_once(':').unzip().0;
            let server = agent.member.name.rsplit_once('.').unzip().0;
            let named = Some(agent.config.node_name.as_str()).filter(|name| !name.is_empty());
            server.or(named).or(address).unwrap_or_default()
        }),
        _ => cluster.consul_agent_if_read().map(|agent| agent.config.node_name.as_str()),
    };
    local.map_or_else(
        || AgentSteps::named(cluster, product, name().unwrap_or("the agent's host")),
        AgentSteps::of_local,
    )
}

/// For an agent that may have stopped. The step does nothing to an agent that runs.
pub fn start_on(product: Product, node: &str) -> Step {
    Step::run(Risk::Safe, ["systemctl", "start", product.program()])
        .on(Place::node(node))
        .to(format!("start {product}, if it has stopped"))
}

pub fn diagnose_on(node: &str) -> Step {
    Step::look(["nclu", "doctor"]).on(Place::node(node)).to("look for the cause, as root")
}

pub fn free_space(place: &Place, folder: &str, lacks_inodes: bool) -> [Step; 2] {
    let measure = if lacks_inodes { "--inodes" } else { "-h" };
    [
        Step::look(["du", "-x", measure, "--max-depth=2", folder]).to("see what fills the disk"),
        Step::run(Risk::RisksData, ["rm", "-r", "<UNNEEDED_PATH>"])
            .to("remove what is not needed")
            .blank("<UNNEEDED_PATH>", "a file or directory there that is not the agent's state"),
    ]
    .map(|step| step.on(place.clone()))
}

impl Fault {
    /// A fix that takes these steps, and then starts or restarts the agent.
    pub fn fix_and_restart(
        self,
        agent: &Suspect,
        text: impl Display,
        steps: impl IntoIterator<Item = Step>,
    ) -> Self {
        let verb = if agent.has(Sign::NotRunning) { "start" } else { "restart" };
        let text = format!("{text}, and {verb} {}", agent.product());
        self.fix(Risk::Safe, text).steps(steps).step(agent.restart())
    }

    /// For a fault without a cause on another host. The `address` may be empty. It tells the agent
    /// from another agent with the same name.
    pub fn look_on(self, name: &str, address: &str) -> Self {
        let (host, place) = match address {
            "" => (name.to_owned(), name),
            _ => (format!("{name} ({address})"), address),
        };
        let text = format!("run nclu on {host} as root, so that nclu can read the agent's log");
        self.fix(Risk::Safe, text).step(diagnose_on(place))
    }
}

/// For a failed sign of life without a cause: what the agent has logged, and where to look next.
/// `agent` is `None` for an agent on another host, which has this name and address.
pub fn with_next_step(fault: Fault, agent: Option<&Suspect>, name: &str, address: &str) -> Fault {
    let Some(agent) = agent else { return fault.look_on(name, address) };
    let fault = fault.caused_by([State::AgentRefused(agent.product(), agent.name.clone())]);
    let Some(log) = agent.log else {
        let text = "nclu has not read the agent's log. Run nclu as root, or watch the log";
        return fault.fix(Risk::Safe, text).look([agent.product().program(), "monitor"]);
    };
    let latest = [Activity::Joining, Activity::Rpc].map(|activity| agent.errors(activity).next());
    fault
        .with(latest.into_iter().flatten().next(), |fault, logged| fault.logged_by(agent, logged))
        .fix(Risk::Safe, format!("read the agent's log in {}", log.source))
        .step(agent.show_log())
}
