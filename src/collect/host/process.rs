//! Finds the agents among this host's processes.

use super::process_info::ProcessInfo;
use super::root::Root;
use super::{files, proc};
use crate::model::config::choice;
use crate::parse::agent::{flags, mask};
use crate::snapshot::host::{ConfigFile, HCL_FLAG, Process};
use crate::snapshot::{Product, Time};

pub struct Running {
    pub product: Product,
    pub process: Process,
    pub root: Root,
    /// Consul's `-hcl` flags.
    pub fragments: Vec<ConfigFile>,
    /// The gossip key in the command line, which `process` has only as a mask.
    pub encrypt_flag: Option<String>,
}

impl Running {
    pub fn paths(&self) -> Vec<String> {
        choice::paths(self.product, &self.process.flags)
            .iter()
            .map(|path| self.root.absolute(path))
            .collect()
    }
}

pub fn agents() -> Vec<Running> {
    let processes = proc::processes(|command| agent_command(command).is_some());
    processes.into_iter().filter_map(agent).collect()
}

/// The product and the arguments of a command that starts an agent.
fn agent_command(command: &[String]) -> Option<(Product, &[String])> {
    let [program, subcommand, arguments @ ..] = command else { return None };
    Some((product(program).filter(|_| subcommand == "agent")?, arguments))
}

fn agent(info: ProcessInfo) -> Option<Running> {
    let ProcessInfo { pid, command, started, is_paused, cgroups, root } = info;
    let (product, arguments) = agent_command(&command)?;
    let words = arguments.iter().map(String::as_str);
    let (fragments, flags): (Vec<_>, _) =
        flags::parse(words).into_iter().partition(|flag| flag.name == "hcl");
    let fragment = |flag: flags::Flag| ConfigFile {
        path: HCL_FLAG.into(),
        skipped: None,
        changed: Some(Time::default()),
        edited: None,
        content: files::parse(product, HCL_FLAG, flag.value.unwrap_or_default().as_bytes(), false),
    };
    let encrypt_flag =
        flags.iter().rfind(|it| it.name == "encrypt").and_then(|it| it.value.clone());
    let flags = flags.into_iter().map(mask::flag).collect();
    let process = Process {
        pid,
        started,
        flags,
        in_container: root.is_container(),
        unit: unit(&cgroups, product),
        closed_ports: Vec::new(),
        is_paused,
    };
    Some(Running {
        product,
        process,
        root,
        encrypt_flag,
        fragments: fragments.into_iter().map(fragment).collect(),
    })
}

/// `nomad_1.9.7` is Nomad, and `nomad-autoscaler`, which also has an `agent` command, is not.
fn product(program: &str) -> Option<Product> {
    let name = program.rsplit('/').next()?;
    Product::AGENTS.into_iter().find(|product| {
        let rest = name
            .strip_prefix(product.program())
            .map(|rest| rest.trim_start_matches(['-', '_', 'v']));
        rest.is_some_and(|rest| rest.starts_with("ent") || !rest.starts_with(char::is_alphabetic))
    })
}

/// The agent's systemd unit. An agent that was started by hand is in its shell's unit, which a fix
/// must not restart.
fn unit(cgroups: &[String], product: Product) -> Option<String> {
    let mut services = cgroups
        .iter()
        .filter_map(|path| path.split_once("/system.slice/")?.1.strip_suffix(".service"));
    services.find(|name| name.contains(product.program()) && !name.contains('/')).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_an_agent_by_its_program() {
        assert_eq!(["/usr/bin/nomad", "./nomad_1.9.7"].map(product), [Some(Product::Nomad); 2]);
        assert_eq!(product("consul-enterprise"), Some(Product::Consul));
        assert_eq!(["nomad-autoscaler", "consul-esm", "/opt/nomad/vault"].map(product), [None; 3]);
    }
}
