//! Finds the agents' processes in `/proc`. Where there is none, as on macOS, it finds nothing.

use std::fs;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::files;
use super::root::Root;
use crate::model::config::choice;
use crate::snapshot::host::{ConfigFile, HCL_FLAG, Process};
use crate::snapshot::{Product, Time};
use crate::syntax::agent::{flags, mask};

pub struct Running {
    pub product: Product,
    pub process: Process,
    pub root: Root,
    /// Consul's `-hcl` flags.
    pub fragments: Vec<ConfigFile>,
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
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| agent(&entry.path(), entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

pub fn hostname() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

fn agent(folder: &Path, pid: u32) -> Option<Running> {
    let command = fs::read(folder.join("cmdline")).ok()?;
    let command = String::from_utf8_lossy(&command);
    let mut words = command.split_terminator('\0');
    let product = product(words.next()?).filter(|_| words.next() == Some("agent"))?;
    let (fragments, flags): (Vec<_>, _) =
        flags::parse(words).into_iter().partition(|flag| flag.name == "hcl");
    let fragment = |flag: flags::Flag| ConfigFile {
        path: HCL_FLAG.into(),
        skipped: None,
        changed: Some(Time::default()),
        content: files::parse(product, HCL_FLAG, flag.value.unwrap_or_default().as_bytes(), false),
    };
    let root = Root::of_process(folder);
    let flags = flags.into_iter().map(mask::flag).collect();
    let process = Process {
        pid,
        started: started(folder),
        flags,
        in_container: root.is_container(),
        unit: unit(folder, product),
    };
    Some(Running {
        product,
        process,
        root,
        fragments: fragments.into_iter().map(fragment).collect(),
    })
}

/// `nomad_1.9.7` is Nomad, and `nomad-autoscaler`, which also has an `agent` command, is not.
fn product(program: &str) -> Option<Product> {
    let name = program.rsplit('/').next()?;
    Product::ALL.into_iter().find(|product| {
        let rest = name
            .strip_prefix(product.program())
            .map(|rest| rest.trim_start_matches(['-', '_', 'v']));
        rest.is_some_and(|rest| rest.starts_with("ent") || !rest.starts_with(char::is_alphabetic))
    })
}

/// An agent that was started by hand is in the service of a shell, which must not be restarted for it.
fn unit(folder: &Path, product: Product) -> Option<String> {
    let groups = fs::read_to_string(folder.join("cgroup")).ok()?;
    let mut services = groups
        .lines()
        .filter_map(|line| line.split_once("/system.slice/")?.1.strip_suffix(".service"));
    services.find(|name| name.contains(product.program()) && !name.contains('/')).map(String::from)
}

/// A little early, so that a file written in the same instant counts as changed since.
fn started(folder: &Path) -> Option<Time> {
    const TICKS_A_SECOND: f64 = 100.0;
    let now = Timestamp::now();
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let status = fs::read_to_string(folder.join("stat")).ok()?;
    let ticks: f64 = status.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    // LXC shows a container's own uptime, which makes the age negative.
    let age = Some(uptime - ticks / TICKS_A_SECOND).filter(|age| *age >= 0.0)?;
    now.checked_sub(SignedDuration::try_from_secs_f64(age + 0.02).ok()?).ok().map(Time)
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
