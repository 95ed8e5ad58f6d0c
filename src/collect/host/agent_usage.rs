//! Reads an agent's open files, its connections, and the file systems under its directories.

use std::path::Path;

use procfs::process::{LimitValue, MountInfo, Process};

use super::Found;
use crate::collect::sockets;
use crate::model::config::{self, Config};
use crate::snapshot::host::usage::{AgentUsage, Disk, OpenFiles};

pub(super) fn read(found: &Found) -> AgentUsage {
    let (config, pid) = (config::load(&found.agent), found.agent.process.as_ref().map(|it| it.pid));
    let process = pid.and_then(|pid| Process::new(pid.try_into().ok()?).ok());
    let ports = config.api_ports().into_iter().filter_map(|port| port.try_into().ok());
    let ports: Vec<_> = ports.chain([config.rpc_port(), config.gossip_port()]).collect();
    let (listeners, callers) =
        pid.and_then(|pid| sockets::callers(pid, &ports)).unwrap_or_default();
    let open_files = process.as_ref().and_then(open_files);
    let viewer = process.or_else(|| Process::myself().ok());
    let mounts = viewer.and_then(|it| it.mountinfo().ok()).map(|it| it.0).unwrap_or_default();
    let disks = config.data_dir_keys().filter_map(|key| disk(found, &config, key, &mounts));
    AgentUsage { open_files, listeners, callers, disks: disks.collect() }
}

fn open_files(process: &Process) -> Option<OpenFiles> {
    let number = |limit| match limit {
        LimitValue::Value(number) => number,
        LimitValue::Unlimited => u64::MAX,
    };
    let (limits, count) = (process.limits().ok()?.max_open_files, process.fd_count().ok()? as u64);
    Some(OpenFiles {
        count,
        limit: number(limits.soft_limit),
        hard_limit: number(limits.hard_limit),
    })
}

fn disk(
    Found { agent, root, .. }: &Found,
    config: &Config,
    key: &str,
    mounts: &[MountInfo],
) -> Option<Disk> {
    // An agent creates a missing directory, on the file system of the nearest parent.
    let mut parents = Path::new(config.text(key)?).ancestors().filter_map(Path::to_str);
    let path = root.resolve(parents.find(|path| !root.is_missing(path))?).ok()?;
    let stats = rustix::fs::statvfs(&path).ok()?;
    let prefix = agent.process.as_ref().map(|it| format!("/proc/{}/root", it.pid));
    let inside = prefix.and_then(|it| path.strip_prefix(it).ok()).unwrap_or(&path);
    let inside = Path::new("/").join(inside);
    // A systemd sandbox can make a directory read-only for the agent alone.
    let above = mounts.iter().filter(|mount| inside.starts_with(&mount.mount_point));
    let mount = above.max_by_key(|mount| mount.mount_point.as_os_str().len());
    let is_read_only =
        |it: &MountInfo| it.mount_options.contains_key("ro") || it.super_options.contains_key("ro");
    Some(Disk {
        key: key.to_owned(),
        mount_point: mount.map(|mount| mount.mount_point.to_string_lossy().into_owned()),
        size: stats.f_blocks.saturating_mul(stats.f_frsize),
        available: stats.f_bavail.saturating_mul(stats.f_frsize),
        free_inodes: (stats.f_files > 0).then_some(stats.f_ffree),
        is_read_only: mount.is_some_and(is_read_only),
    })
}
