//! Reads processes from Linux's `/proc`.

use std::fs;
use std::io::Read;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use procfs::process::{self, MountInfo};
use procfs::{Current, Uptime};

use super::mounts::{Mount, Mounts};
use super::process_info::ProcessInfo;
use super::root::Root;
use crate::snapshot::Time;

/// The processes whose command line satisfies `is_wanted`.
pub fn processes(is_wanted: impl Fn(&[String]) -> bool) -> Vec<ProcessInfo> {
    let info = |process: process::Process| {
        let command = command(&process).filter(|command| is_wanted(command))?;
        let pid = process.pid.try_into().ok()?;
        let cgroups = process.cgroups().into_iter().flatten().map(|group| group.pathname).collect();
        Some(ProcessInfo {
            pid,
            command,
            started: started(&process),
            is_paused: process.stat().is_ok_and(|stat| stat.state == 'T'),
            cgroups,
            root: root(&process),
        })
    };
    process::all_processes().into_iter().flatten().flatten().filter_map(info).collect()
}

/// procfs has no call for this.
pub fn hostname() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

/// procfs's `cmdline` drops empty arguments, so that `-node "" -dev` would name the node `-dev`.
fn command(process: &process::Process) -> Option<Vec<String>> {
    let mut bytes = Vec::new();
    process.open_relative("cmdline").ok()?.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
}

/// The start time, rounded down so that a file written at the same instant counts as newer.
///
/// Computed from the uptime, because the boot time has whole seconds only.
fn started(process: &process::Process) -> Option<Time> {
    let (now, uptime) = (Timestamp::now(), Uptime::current().ok()?.uptime);
    let after_boot = process.stat().ok()?.starttime as f64 / procfs::ticks_per_second() as f64;
    // LXC shows a container's own uptime, which makes the age negative.
    let age = Some(uptime - after_boot).filter(|age| *age >= 0.0)?;
    now.checked_sub(SignedDuration::try_from_secs_f64(age + 0.02).ok()?).ok().map(Time)
}

fn root(process: &process::Process) -> Root {
    let ours = process::Process::myself().map(|nclu| mounts(&nclu)).unwrap_or_default();
    // procfs's `root` gives the link's text, which is `/` in a container too.
    let link = format!("/proc/{}/root", process.pid);
    Root::of_process(link.into(), mounts(process), ours, process.cwd().ok())
}

fn mounts(process: &process::Process) -> Mounts {
    Mounts(process.mountinfo().into_iter().flatten().map(mount).collect())
}

fn mount(info: MountInfo) -> Mount {
    // procfs leaves the kernel's escapes in.
    let unescaped = |path: &Path| path.to_string_lossy().replace(r"\040", " ").into();
    Mount {
        device: info.majmin,
        root: unescaped(info.root.as_ref()),
        point: unescaped(&info.mount_point),
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_found_with_its_empty_arguments_its_folder_and_its_start() {
        let before = Timestamp::now() - SignedDuration::from_secs(1);
        let arguments = ["-c", "echo; read line", "", "last"];
        let mut child = Command::new("/bin/sh")
            .args(arguments)
            .current_dir("/dev")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let found = processes(|command| command.get(1..).is_some_and(|rest| rest == arguments));
        child.wait().unwrap();

        let found = found.iter().find(|found| found.pid == child.id()).unwrap();
        assert_eq!(found.root.absolute("null"), "/dev/null");
        assert!(!found.root.is_container());
        // The start time is unknown under LXC.
        assert!(found.started.is_none_or(|at| (before..Timestamp::now()).contains(&at.0)));
    }

    #[test]
    fn a_mount_point_may_hold_a_space() {
        let line = r"2 1 8:1 /my\040conf /etc/my\040conf rw - ext4 /dev/sda1 rw";
        let mount = mount(MountInfo::from_line(line).unwrap());
        assert_eq!([mount.root, mount.point], ["/my conf", "/etc/my conf"].map(Path::new));
    }
}
