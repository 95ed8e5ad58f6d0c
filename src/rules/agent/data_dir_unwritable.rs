use super::fixes::free_space;
use super::for_each_agent;
use crate::model::agent::Suspect;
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
    let (available, size) = (disk.available >> 20, disk.size >> 20);
    let is_low = disk.available < LITTLE_SPACE && disk.available < disk.size / 20;
    let enlarge = format!("free space on {mount}, or enlarge the file system");
    let free = |lacks_inodes| Vec::from(free_space(&agent.steps().place, mount, lacks_inodes));
    let (is_stuck, state, fix, steps) = match disk.free_inodes {
        // nclu's own view of a directory says nothing about an agent that is not running.
        _ if disk.is_read_only
            && (agent.agent.process.is_some() || agent.failed_start().is_some()) =>
        {
            let fix = format!(
                "mount {mount} for writing. After a disk error, repair the file system first. If \
                 the agent's unit has ProtectSystem, add {path} to its ReadWritePaths instead"
            );
            let steps = vec![
                agent.look(["dmesg", "--level=err"]).to("look for disk errors"),
                agent.run(Risk::RisksData, ["mount", "-o", "remount,rw", mount]).to("remount it"),
            ];
            (true, "is read-only for the agent".to_owned(), fix, steps)
        }
        Some(inodes @ ..NO_INODES) => (
            true,
            format!("has {}", count(inodes as usize, "free inode")),
            format!("remove unneeded files from {mount}"),
            free(true),
        ),
        _ if disk.size > 0 && disk.available < NO_SPACE => {
            (true, format!("is full, at {size} MB"), enlarge, free(false))
        }
        _ if is_low && agent.config.is_server() => {
            (false, format!("has only {available} of {size} MB free"), enlarge, free(false))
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
    // A server exits when it cannot write its Raft state.
    let start = is_stuck.then(|| agent.steps().start().to("start the agent, if it has stopped"));
    let fault = fault
        .cause(format!("{key} is on the file system at {mount}, which {state}"))
        .seen(mount, format!("{available} of {size} MB are free"))
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .written_in(agent, [key])
        .fix(Risk::Safe, fix)
        .steps(steps.into_iter().chain(start))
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
        with_disk("free_inodes", 0).fires(&RULE, &["du -x --inodes"]);
        assert_eq!(
            with_disk("available", 100 << 20).fires(&RULE, &["only 100"]).severity,
            Severity::Warning
        );
        with_disk("available", 900 << 20).silent(&RULE);
        with_disk("free_inodes", ()).silent(&RULE);
    }
}
