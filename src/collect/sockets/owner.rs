//! Which task a process belongs to.
//!
//! `NOMAD_ALLOC_ID` would say, but a task's environment holds its secrets, and servers such as
//! nginx and Redis overwrite theirs. So the paths that Nomad gives a task decide.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::LazyLock;

use procfs::process::Process;
use regex::Regex;

use crate::snapshot::host::sockets::{Owner, TaskId};
use crate::text::secret::pattern;

const ALLOC_ID: &str = "([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})";
/// Ends the search for an ancestor if reused process IDs form a loop.
const MAX_ANCESTORS: usize = 64;

pub fn of(processes: impl IntoIterator<Item = Process>) -> Vec<Owner> {
    let (mut parents, mut executors, mut owners) = (HashMap::new(), HashMap::new(), Vec::new());
    for process in processes {
        let Ok(stat) = process.stat() else { continue };
        parents.insert(stat.pid, stat.ppid);
        if let Some(task) = of_executor(&process.cmdline().unwrap_or_default()) {
            executors.insert(stat.pid, task);
            continue;
        }
        let cgroups: Vec<_> =
            process.cgroups().into_iter().flatten().map(|it| it.pathname).collect();
        let task = cgroups.iter().find_map(|path| of_cgroup(path));
        let task = task.or_else(|| of_container(&process));
        let unit = cgroups.iter().find_map(|path| unit(path));
        owners.push(Owner { pid: stat.pid, name: stat.comm, unit, task, oom_kills: None });
    }
    for owner in owners.iter_mut().filter(|owner| owner.task.is_none()) {
        let ancestors = successors(Some(&owner.pid), |pid| parents.get(*pid));
        let task = ancestors.take(MAX_ANCESTORS).find_map(|pid| executors.get(pid)).cloned();
        owner.task = task;
    }
    owners
}

/// `None` unless the process is in a control group that limits the memory of its task alone.
pub fn oom_kills(owner: &Owner) -> Option<u64> {
    static CONTAINER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[/-][0-9a-f]{64}(\.scope)?$"));
    let groups = Process::new(owner.pid).ok()?.cgroups().ok()?.0;
    let version_1 = groups.iter().find(|it| it.controllers.iter().any(|it| it == "memory"));
    let path = &version_1.or(groups.iter().find(|it| it.hierarchy == 0))?.pathname;
    let file = match version_1 {
        Some(_) => format!("/sys/fs/cgroup/memory{path}/memory.oom_control"),
        None => format!("/sys/fs/cgroup{path}/memory.events"),
    };
    let is_own = CONTAINER.is_match(path) || of_cgroup(path).is_some();
    let counters = is_own.then(|| std::fs::read_to_string(file).ok())??;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// `nomad executor` is the parent of a task of `raw_exec`, `exec` or `java`.
fn of_executor(command: &[String]) -> Option<TaskId> {
    static LOG: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"/{ALLOC_ID}/([^/"]+)/executor\.out""#)));
    let [_, subcommand, settings] = command else { return None };
    task(&LOG, settings).filter(|_| subcommand == "executor")
}

/// A process that has left its parent is still in its task's control group.
fn of_cgroup(path: &str) -> Option<TaskId> {
    static GROUP: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"/{ALLOC_ID}\.([^/]+?)(?:\.scope)?(?:/|$)")));
    task(&GROUP, path)
}

/// A container has its task's directory `local` mounted at `/local`.
fn of_container(process: &Process) -> Option<TaskId> {
    static LOCAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("/{ALLOC_ID}/([^/]+)/local$")));
    // The mount table of a host with many containers is long, so it is read only if needed.
    std::fs::symlink_metadata(format!("/proc/{}/root/local", process.pid)).ok()?;
    let mut mounts = process.mountinfo().ok()?.into_iter();
    let local = mounts.find(|mount| mount.mount_point.as_os_str() == "/local")?;
    task(&LOCAL, &local.root.replace(r"\040", " "))
}

fn task(pattern: &Regex, text: &str) -> Option<TaskId> {
    let (_, [alloc, name]) = pattern.captures(text)?.extract();
    Some(TaskId { alloc: alloc.to_owned(), name: name.to_owned() })
}

fn unit(cgroup: &str) -> Option<String> {
    let name = cgroup.split_once("/system.slice/")?.1.rsplit('/').next()?;
    name.strip_suffix(".service").map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "5b3f09a1-a2c3-1b8c-18a3-0e94ab024408";

    fn web() -> Option<TaskId> {
        Some(TaskId { alloc: ID.into(), name: "web.v2".into() })
    }

    #[test]
    fn both_versions_of_control_groups_name_the_task() {
        assert_eq!(of_cgroup(&format!("/nomad/{ID}.web.v2")), web());
        assert_eq!(of_cgroup(&format!("/nomad.slice/share.slice/{ID}.web.v2.scope")), web());
        assert_eq!(of_cgroup("/system.slice/nomad.service"), None);
    }

    #[test]
    fn only_an_executor_is_a_tasks_parent() {
        let settings = format!(r#"{{"LogFile":"/opt/nomad/alloc/{ID}/web.v2/executor.out"}}"#);
        let of = |verb: &str| of_executor(&["nomad".into(), verb.into(), settings.clone()]);
        assert_eq!([of("executor"), of("logmon")], [web(), None]);
    }

    #[test]
    fn a_login_session_is_no_service() {
        assert_eq!(unit("/system.slice/system-pg.slice/pg@16.service").unwrap(), "pg@16");
        assert_eq!(unit("/user.slice/user-1000.slice/user@1000.service"), None);
    }
}
