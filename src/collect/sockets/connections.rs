//! Counts the connections to an agent's ports, and finds the processes at their other end.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;
use procfs::FromBufReadSI;
use procfs::net::{TcpNetEntries, TcpNetEntry, TcpState};
use procfs::process::{self, FDTarget, Process};

use super::linux::{canonical, lines, namespace};
use super::owner;
use crate::snapshot::host::usage::{Caller, Holder};

/// Bounds the time on a host with a million connections.
const MAX_SOCKETS: usize = 200_000;
const MAX_HOLDERS: usize = 4;

/// The listeners on these ports in a process's network, and the busiest caller of each port.
pub fn callers(pid: u32, ports: &[u16]) -> Option<(Vec<SocketAddr>, Vec<Caller>)> {
    let sockets = with_ports(&Process::new(pid.try_into().ok()?).ok()?, ports);
    let own_inodes = Process::myself().map(|nclu| inodes(&nclu)).unwrap_or_default();
    let own = sockets.iter().filter(|it| own_inodes.contains(&it.inode));
    let own: HashSet<_> = own.map(|it| it.local_address).collect();
    let of_agent = sockets.iter().filter(|it| ports.contains(&it.local_address.port()));
    let (listeners, others): (Vec<_>, Vec<_>) =
        of_agent.partition(|it| it.state == TcpState::Listen);
    // A connection has no inode before the agent accepts it, and after the agent closes it.
    let held = others.iter().filter(|it| it.inode != 0 && !own.contains(&it.remote_address));
    let counts = held.counts_by(|it| (it.local_address.port(), it.remote_address.ip()));
    let callers = counts.into_iter().sorted_by_key(|&(key, count)| (Reverse(count), key));
    let callers = callers.map(|((port, ip), count)| Caller { port, ip, connections: count as u64 });
    let listeners = listeners.iter().map(|it| it.local_address).sorted();
    Some((listeners.collect(), callers.unique_by(|it| it.port).collect()))
}

/// The processes with the most connections from this address to this port, in any network of this
/// host. Only root sees the processes of other users.
pub fn holders(ip: IpAddr, port: u16) -> Vec<Holder> {
    let owners = owner::of(process::all_processes().into_iter().flatten().flatten());
    let others = owners.into_iter().filter(|it| u32::try_from(it.pid) != Ok(std::process::id()));
    let networks = others.filter_map(|it| Some((namespace(it.pid)?, it))).into_group_map();
    let mut holders = Vec::new();
    for members in networks.into_values() {
        let first = members.iter().find_map(|it| Process::new(it.pid).ok());
        let sockets = first.iter().flat_map(|process| with_ports(process, &[port]));
        let calls =
            sockets.filter(|it| it.local_address.ip() == ip && it.remote_address.port() == port);
        let calls: HashSet<_> = calls.map(|it| it.inode).collect();
        for owner in members.into_iter().filter(|_| !calls.is_empty()) {
            let own = Process::new(owner.pid).map(|it| inodes(&it)).unwrap_or_default();
            holders.push(Holder { owner, connections: own.intersection(&calls).count() });
        }
    }
    let holders = holders.into_iter().filter(|it| it.connections > 0);
    holders.sorted_by_key(|it| Reverse(it.connections)).take(MAX_HOLDERS).collect()
}

/// The TCP sockets of a process's network that have one of these ports at either end.
fn with_ports(process: &Process, ports: &[u16]) -> Vec<TcpNetEntry> {
    let ends = ports.iter().map(|port| format!(":{port:04X} ")).collect_vec();
    let table = |file: &str| {
        let lines = lines(process, file)?.take(MAX_SOCKETS).enumerate();
        let kept = lines.filter(|(at, line)| *at == 0 || ends.iter().any(|it| line.contains(it)));
        let text = kept.map(|(_, line)| line).join("\n");
        TcpNetEntries::from_buf_read(text.as_bytes(), procfs::current_system_info()).ok()
    };
    let mut sockets =
        ["net/tcp", "net/tcp6"].into_iter().filter_map(table).flat_map(|it| it.0).collect_vec();
    for socket in &mut sockets {
        socket.local_address = canonical(socket.local_address);
        socket.remote_address = canonical(socket.remote_address);
    }
    // The kernel repeats an entry if the table changes while it is read.
    sockets.into_iter().unique_by(|it| (it.local_address, it.remote_address)).collect()
}

fn inodes(process: &Process) -> HashSet<u64> {
    let inode = |target| match target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    };
    process.fd().into_iter().flatten().flatten().filter_map(|file| inode(file.target)).collect()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::OwnedFd;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_connections_of_another_process_count_and_those_of_nclu_do_not() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let [_own, given] = [(); 2].map(|()| TcpStream::connect(address).unwrap());
        let _accepted = [(); 2].map(|()| listener.accept().unwrap());
        let mut child =
            Command::new("cat").stdin(Stdio::piped()).stdout(OwnedFd::from(given)).spawn().unwrap();

        let (listeners, callers) = callers(std::process::id(), &[address.port()]).unwrap();
        let holders = holders(address.ip(), address.port());
        child.wait().unwrap();
        assert_eq!((listeners, callers[0].connections), (vec![address], 1));
        assert!(holders.iter().any(|it| it.owner.pid as u32 == child.id() && it.connections == 1));
    }
}
