use super::for_each_agent;
use crate::model::agent::{Sign, Suspect};
use crate::parse::error::ErrorKind::{NoSpace, ReadOnlyFileSystem};
use crate::rules::prelude::*;
use crate::snapshot::host::usage::Disk;

pub const RULE: Rule = Rule {
    id: "data-dir-unwritable",
    title: "An agent on this host cannot write to its data directory",
    fault: "The file system under `data_dir` is full, has no free inodes, or is read-only. A \
        server then cannot write its Raft log, a Nomad client cannot start tasks, and a Consul \
        agent cannot register services. The agent may look healthy until its next write.",
    not_a_fault: "A server with less than 5% and less than 512 MB free is a warning. A client's \
        disk that is only nearly full, which `node-disk-full` reports.",
    fix: "Free space or inodes, make the file system writable, or move `data_dir`.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

/// BoltDB and Raft's snapshots grow by more than this at a time.
const NO_SPACE: u64 = 1 << 20;
const LITTLE_SPACE: u64 = 512 << 20;
const NO_INODES: u64 = 8;

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    agent.usage(cluster)?.disks.iter().find_map(|disk| check_disk(cluster, &agent, disk))
}

fn check_disk<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>, disk: &Disk) -> Option<Fault> {
    let (key, path) = (&disk.key, agent.config.text(&disk.key)?);
    let mount = disk.mount_point.as_deref().unwrap_or(path);
    let (free, size) = (disk.available >> 20, disk.size >> 20);
    let is_low = disk.available < LITTLE_SPACE && disk.available < disk.size / 20;
    let free_space = format!("free space on {mount}, or enlarge the file system");
    let (is_stuck, state, fix, command) = match disk.free_inodes {
        // nclu's own view of a directory says nothing about an agent that is not running.
        _ if disk.is_read_only
            && (agent.agent.process.is_some() || agent.failed_start().is_some()) =>
        {
            (
                true,
                "is read-only for the agent".to_owned(),
                format!(
                    "mount {mount} for writing. The kernel makes a file system read-only after a \
                     disk error, and systemd does so for a unit with ProtectSystem and no \
                     ReadWritePaths"
                ),
                ["findmnt", "--target"],
            )
        }
        Some(inodes @ ..NO_INODES) => (
            true,
            format!("has {}", count(inodes as usize, "free inode")),
            format!("remove unneeded files from {mount}"),
            ["df", "-i"],
        ),
        _ if disk.size > 0 && disk.available < NO_SPACE => {
            (true, format!("is full, at {size} MB"), free_space, ["df", "-h"])
        }
        _ if is_low && agent.config.is_server() => {
            (false, format!("has only {free} of {size} MB free"), free_space, ["df", "-h"])
        }
        _ => return None,
    };
    let fault = match is_stuck {
        true => agent
            .fault(Severity::Error, format!("cannot write to {path}"))
            .explains(agent.unusable(cluster))
            .explains(agent.absence()),
        false => agent.fault(Severity::Warning, format!("is running out of space in {path}")),
    };
    let mut errors = agent.log.into_iter().flat_map(|log| log.errors.iter().rev());
    let logged = errors.find(|it| it.error.is_any(&[NoSpace, ReadOnlyFileSystem]));
    let start = agent.has(Sign::NotRunning).then(|| agent.restart_step());
    let fault = fault
        .cause(format!("{key} is on the file system at {mount}, which {state}"))
        .seen(mount, format!("{free} of {size} MB are free"))
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .written_in(agent, [key])
        .fix_steps(Risk::Safe, [fix].into_iter().chain(start))
        .command(command.into_iter().chain([path]))
        .explains(agent.node_id().map(|id| State::DiskFull(id.to_owned())));
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: one value of the Consul server's file system, which has 20 GB.
    fn with_disk(field: &str, value: impl Into<serde_json::Value>) -> Fixture {
        let value = value.into();
        Fixture::recorded("limits-connections-7").edit("agent usage?of=consul", |it| {
            let disk = &mut it["disks"][0];
            (disk["size"], disk["available"]) = ((20_u64 << 30).into(), (10_u64 << 30).into());
            disk[field] = value.clone()
        })
    }

    #[test]
    fn a_full_disk_explains_the_nodes_disk() {
        let full = Fixture::recorded("limits-disk-1");
        full.fires(&RULE, &["is full", "nomad.hcl:1"]);
        assert_eq!(full.findings()[0].effects[0].rule, "node-disk-full");
    }

    #[test]
    fn each_state_of_the_file_system_has_its_own_fix() {
        with_disk("is_read_only", true).fires(&RULE, &["ReadWritePaths"]);
        with_disk("free_inodes", 0).fires(&RULE, &["df -i"]);
        assert_eq!(
            with_disk("available", 100 << 20).fires(&RULE, &["only 100"]).severity,
            Severity::Warning
        );
        with_disk("available", 900 << 20).silent(&RULE);
        with_disk("free_inodes", ()).silent(&RULE);
    }
}
