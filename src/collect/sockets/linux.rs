//! Reads each network namespace through one of its processes in `/proc`.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use itertools::Itertools;
use procfs::FromBufReadSI;
use procfs::net::TcpNetEntries;
use procfs::process::{self, FDTarget, Process};

use super::owner;
use crate::snapshot::host::sockets::{Listener, Network, Owner, Protocol, Sockets};
use crate::snapshot::{Failure, FailureKind};

/// A server opens its listeners before its connections, of which it may have a million.
const MAX_FILES_OF_PROCESS: usize = 4096;

pub fn read() -> Result<Sockets, Failure> {
    let status = Process::myself().and_then(|nclu| nclu.status());
    if !status.is_ok_and(|status| status.euid == 0) {
        let reason = "only root can see the networks and sockets of other users' processes";
        return Err(Failure::new(FailureKind::Denied, reason).remedy("run nclu as root"));
    }
    Ok(visible())
}

/// The TCP ports that listen in a process's network. Any user can read them.
pub fn tcp_ports(pid: u32) -> Option<Vec<u16>> {
    let sockets = sockets(&Process::new(pid.try_into().ok()?).ok()?)?.into_iter();
    let tcp = sockets.filter(|(protocol, ..)| *protocol == Protocol::Tcp);
    Some(tcp.map(|(_, address, _)| address.port()).collect())
}

/// The host's network, and each network in which a task runs.
fn visible() -> Sockets {
    let host = namespace("self");
    let owners = owner::of(process::all_processes().into_iter().flatten().flatten());
    let by_namespace = owners.into_iter().filter_map(|it| Some((namespace(it.pid)?, it)));
    let networks = by_namespace.into_group_map().into_iter().filter_map(|(id, members)| {
        let is_host = Some(id) == host;
        let is_wanted = is_host || members.iter().any(|member| member.task.is_some());
        is_wanted.then(|| network(is_host, members))?
    });
    let order = |it: &Network| (!it.is_host, it.addresses.clone());
    Sockets { networks: networks.sorted_by_key(order).collect() }
}

/// procfs's `namespaces` would read all ten of a process's namespaces.
pub(super) fn namespace(pid: impl std::fmt::Display) -> Option<std::path::PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/ns/net")).ok()
}

/// `None` if the sockets cannot be read, so that the network does not seem to have none.
fn network(is_host: bool, members: Vec<Owner>) -> Option<Network> {
    let open = |member: &Owner| Process::new(member.pid).ok();
    let (mut addresses, sockets) = members.iter().filter_map(open).find_map(|process| {
        let found = (addresses(&process), sockets(&process)?);
        // A process that ends while it is read has empty tables.
        process.is_alive().then_some(found)
    })?;
    addresses.sort();
    let mut unowned: HashSet<_> = sockets.iter().map(|(_, _, inode)| *inode).collect();
    let mut owners = HashMap::new();
    // Tasks come first: systemd or a wrapper may hold a copy of a task's socket.
    for member in members.iter().sorted_by_key(|member| member.task.is_none()) {
        if unowned.is_empty() {
            break;
        }
        let files = open(member).and_then(|process| process.fd().ok()).into_iter().flatten();
        for file in files.take(MAX_FILES_OF_PROCESS).flatten() {
            if let FDTarget::Socket(inode) = file.target
                && unowned.remove(&inode)
            {
                owners.insert(inode, member.clone());
            }
        }
    }
    let listeners = sockets.into_iter().sorted().dedup_by(|a, b| (a.0, a.1) == (b.0, b.1));
    let listeners = listeners
        .map(|(protocol, address, inode)| Listener {
            protocol,
            address,
            owner: owners.remove(&inode),
        })
        .collect();
    let of_tasks = members.into_iter().filter(|member| member.task.is_some());
    let processes = of_tasks.unique_by(|it| (it.task.clone(), it.name.clone()));
    let processes = processes.map(|it| Owner { oom_kills: owner::oom_kills(&it), ..it }).collect();
    Some(Network { is_host, addresses, listeners, processes })
}

/// The protocol, address and inode of each socket that waits for callers.
fn sockets(process: &Process) -> Option<Vec<(Protocol, SocketAddr, u64)>> {
    // A kernel without IPv6 has no tables for it.
    let tcp = [listening(process, "net/tcp")?, listening(process, "net/tcp6").unwrap_or_default()];
    let tcp = tcp.concat().into_iter().map(|(address, inode)| (Protocol::Tcp, address, inode));
    let udp = process.udp().ok()?.into_iter().chain(process.udp6().unwrap_or_default());
    let udp = udp.filter(|socket| socket.remote_address.port() == 0);
    let udp = udp.map(|socket| (Protocol::Udp, socket.local_address, socket.inode));
    Some(tcp.chain(udp).map(|(protocol, at, inode)| (protocol, canonical(at), inode)).collect())
}

/// The JVM binds 127.0.0.1 as ::ffff:127.0.0.1, and Go's wildcard listeners see callers that way.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// The kernel lists the listeners first, so a busy host's connections need not be read.
fn listening(process: &Process, table: &str) -> Option<Vec<(SocketAddr, u64)>> {
    let is_heading_or_listener =
        |line: &String| matches!(line.split_whitespace().nth(3), Some("st" | "0A"));
    let text = lines(process, table)?.take_while(is_heading_or_listener).join("\n");
    let entries = TcpNetEntries::from_buf_read(text.as_bytes(), procfs::current_system_info());
    Some(entries.ok()?.0.into_iter().map(|socket| (socket.local_address, socket.inode)).collect())
}

/// procfs has no call for the addresses of a network.
fn addresses(process: &Process) -> Vec<IpAddr> {
    let routes = lines(process, "net/fib_trie").into_iter().flatten().tuple_windows();
    let v4 = routes.filter(|(_, kind): &(String, String)| kind.trim() == "/32 host LOCAL");
    let v4 = v4.filter_map(|(leaf, _)| leaf.split_whitespace().last()?.parse().ok());
    let v6 = lines(process, "net/if_inet6").into_iter().flatten();
    let v6 = v6.filter_map(|line| u128::from_str_radix(line.get(..32)?, 16).ok());
    let v6 = v6.map(Ipv6Addr::from).filter(|ip| !ip.is_unicast_link_local()).map(IpAddr::from);
    v4.chain(v6).filter(|ip| !ip.is_loopback()).unique().collect()
}

pub(super) fn lines(process: &Process, file: &str) -> Option<impl Iterator<Item = String> + use<>> {
    Some(BufReader::new(process.open_relative(file).ok()?).lines().map_while(Result::ok))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream, UdpSocket};

    use super::*;

    #[test]
    fn a_listener_is_found_with_its_owner_and_a_caller_is_not() {
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
        let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
        let caller = TcpStream::connect(tcp.local_addr().unwrap()).unwrap();
        let udp_caller = UdpSocket::bind("127.0.0.1:0").unwrap();
        udp_caller.connect(udp.local_addr().unwrap()).unwrap();

        let ports = tcp_ports(std::process::id()).unwrap();
        assert!(ports.contains(&tcp.local_addr().unwrap().port()));

        let own = owner::of(Process::myself());
        let listeners = network(true, own).unwrap().listeners;
        let pid = |protocol, address: std::io::Result<SocketAddr>| {
            let wanted = (protocol, address.unwrap());
            let found = listeners.iter().find(|it| (it.protocol, it.address) == wanted)?;
            Some(found.owner.as_ref().unwrap().pid)
        };
        let me = std::process::id().try_into().ok();
        assert_eq!(pid(Protocol::Tcp, tcp.local_addr()), me);
        assert_eq!(pid(Protocol::Udp, udp.local_addr()), me);
        assert_eq!(pid(Protocol::Tcp, caller.local_addr()), None);
        assert_eq!(pid(Protocol::Udp, udp_caller.local_addr()), None);
    }
}
