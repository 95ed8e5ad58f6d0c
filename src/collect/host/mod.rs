//! Inspects this host: which agents run, and which files they would read if they started now.

mod agent_files;
mod agent_log;
#[cfg(target_os = "linux")]
mod agent_usage;
mod files;
mod mounts;
#[cfg(target_os = "linux")]
mod proc;
mod process;
mod process_info;
mod root;
mod vault;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::model::config::{self, choice};
use crate::snapshot::host::{Address, Host, LocalAgent, PathsFrom};
use crate::snapshot::{Channel, Failure, FailureKind, LogUse, Outcome, Product, Request, Time};
use process::Running;
use root::Root;

/// Other systems have no `/proc`, so no process is found.
#[cfg(not(target_os = "linux"))]
mod proc {
    pub fn processes(_: impl Fn(&[String]) -> bool) -> Vec<super::process_info::ProcessInfo> {
        Vec::new()
    }

    pub fn hostname() -> String {
        String::new()
    }
}

#[derive(Clone, Debug, Default)]
pub struct HostOptions {
    /// Configuration paths from the command line, which replace the paths of the running process.
    pub config_paths: BTreeMap<Product, Vec<PathBuf>>,
    /// Whether to leave out every agent that does not read one of `config_paths`.
    pub only_named: bool,
}

/// An agent, with what only `collect` may know of it.
struct Found {
    agent: LocalAgent,
    root: Root,
    encrypt_flag: Option<String>,
}

pub fn read(options: &HostOptions) -> Host {
    let (agents, read_at) = (agents(options, &process::agents()), jiff::Timestamp::now());
    Host { name: proc::hostname(), addresses: addresses(), agents, read_at: Some(Time(read_at)) }
}

/// The log or the files of the agent whose product and process ID are the request's arguments.
pub fn read_evidence(request: &Request, options: &HostOptions, logs: LogUse) -> Outcome {
    let (pid, running) = (request.arguments[1].parse().ok(), process::agents());
    let agent = agents(options, &running).into_iter().find(|agent| {
        agent.product.program() == request.arguments[0]
            && agent.process.as_ref().map(|process| process.pid) == pid
    });
    let Some(agent) = agent else { return Outcome::Absent };
    let running = running.into_iter().find(|running| Some(running.process.pid) == pid);
    let (root, encrypt_flag) = running.map_or((Root::own(), None), |it| (it.root, it.encrypt_flag));
    let found = Found { agent, root, encrypt_flag };
    match request.endpoint.channel {
        Channel::AgentLog => (agent_log::read(&found, request, logs).transpose())
            .map_or(Outcome::Absent, |log| super::local(request, log)),
        #[cfg(target_os = "linux")]
        Channel::AgentUsage => super::local(request, Ok(agent_usage::read(&found))),
        #[cfg(not(target_os = "linux"))]
        Channel::AgentUsage => Outcome::Absent,
        _ => super::local(request, Ok(agent_files::read(&found))),
    }
}

pub fn read_vault_server(request: &Request) -> Outcome {
    let unreadable = |error: std::io::Error| {
        Failure::new(FailureKind::Denied, error.to_string()).remedy("run nclu as root")
    };
    let server = vault::read().map_err(unreadable).transpose();
    server.map_or(Outcome::Absent, |server| super::local(request, server))
}

fn agents(options: &HostOptions, running: &[Running]) -> Vec<LocalAgent> {
    let mut agents = Vec::new();
    for product in Product::AGENTS {
        let paths = options.config_paths.get(&product).map_or(&[][..], Vec::as_slice);
        let running = running.iter().filter(|agent| agent.product == product);
        let running: Vec<_> =
            running.filter(|agent| !options.only_named || reads_any(agent, paths)).collect();
        let usual = choice::usual_folder(product);
        if !paths.is_empty() {
            agents.push(named_agent(product, paths, &running));
        } else if !running.is_empty() {
            agents.extend(running.into_iter().map(running_agent));
        } else if !options.only_named && Path::new(usual).exists() {
            let agent = files::agent(
                product,
                None,
                vec![usual.into()],
                PathsFrom::Convention,
                &Root::own(),
            );
            agents.push(with_state(agent, &Root::own()));
        }
    }
    // If two agents share a directory, a file that one agent loads is not "skipped" by the other.
    let loaded: Vec<_> =
        agents.iter().flat_map(LocalAgent::loaded).map(|file| file.path.clone()).collect();
    for agent in &mut agents {
        agent.files.retain(|file| file.skipped.is_none() || !loaded.contains(&file.path));
    }
    agents
}

fn running_agent(running: &Running) -> LocalAgent {
    let process = Some(running.process.clone());
    let mut agent =
        files::agent(running.product, process, running.paths(), PathsFrom::Process, &running.root);
    let loaded = agent.loaded().count();
    agent.files.splice(loaded..loaded, running.fragments.iter().cloned());
    with_state(agent, &running.root)
}

fn reads_any(agent: &Running, paths: &[PathBuf]) -> bool {
    let root = Root::own();
    paths.iter().map(|path| PathBuf::from(root.absolute(&path.to_string_lossy()))).any(|path| {
        let is_read = |own: &Path| path == own || path.is_file() && path.parent() == Some(own);
        agent.paths().iter().any(|own| is_read(Path::new(own)))
    })
}

fn named_agent(product: Product, paths: &[PathBuf], running: &[&Running]) -> LocalAgent {
    // The flags of a running process still apply, because flags override every file. An agent in a
    // container has other paths for the same files, so its paths cannot be compared.
    let owner = running
        .iter()
        .find(|agent| reads_any(agent, paths))
        .or(running.iter().find(|agent| agent.process.in_container));
    let from = if owner.is_none() && !running.is_empty() {
        PathsFrom::Unrelated
    } else {
        PathsFrom::Operator
    };
    let paths = paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    let process = owner.map(|agent| agent.process.clone());
    let agent = files::agent(product, process, paths, from, &Root::own());
    match owner {
        Some(owner) => with_state(agent, &owner.root),
        None => agent,
    }
}

/// Adds the agent's IDs, missing paths and closed ports, as far as its configuration names them.
fn with_state(mut agent: LocalAgent, root: &Root) -> LocalAgent {
    let config = config::load(&agent);
    let ids = config.id_files().into_iter().filter_map(|path| root.read(&path).ok());
    let is_uuid =
        |id: &String| id.len() == 36 && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    agent.ids =
        ids.map(|id| String::from_utf8_lossy(&id).trim().to_owned()).filter(is_uuid).collect();
    let needed = config.needed_paths().map(|(_, path, _)| path.to_owned());
    agent.absent = needed.filter(|path| root.is_missing(path)).collect();
    let ports: Vec<_> = config.listener_ports().map(|(_, port)| port).collect();
    if let Some(process) = agent.process.as_mut().filter(|_| !ports.is_empty())
        && let Some(open) = super::sockets::tcp_ports(process.pid)
    {
        process.closed_ports = ports.into_iter().filter(|port| !open.contains(port)).collect();
    }
    agent
}

fn addresses() -> Vec<Address> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let address = |interface: if_addrs::Interface| {
        let prefix = match &interface.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        Address { ip: interface.ip(), interface: interface.name, prefix }
    };
    interfaces.map(address).collect()
}
