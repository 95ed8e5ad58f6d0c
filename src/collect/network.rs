//! Connects to an agent's port, and asks this host's firewall what it does with such packets.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::process::{Command, Stdio};
use std::time::Duration;

use if_addrs::Interface;

use crate::parse::firewall::{self, Chain, Direction, Packet, iptables, nftables};
use crate::snapshot::host::network::{Attempt, Block, HOSTS_FILE, Reach, Resolver};
use crate::snapshot::host::sockets::Protocol;
use crate::snapshot::{Failure, FailureKind};
use crate::text::location::Location;

/// Long enough for the kernel to repeat a lost SYN once.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
const IPV4_FILES: &[&str] = &[
    "/etc/iptables/rules.v4",
    "/etc/iptables/iptables.rules",
    "/etc/sysconfig/iptables",
    "/etc/ufw/user.rules",
];
const IPV6_FILES: &[&str] = &[
    "/etc/iptables/rules.v6",
    "/etc/iptables/ip6tables.rules",
    "/etc/sysconfig/ip6tables",
    "/etc/ufw/user6.rules",
];

/// The RPC and gossip ports of both products log nothing for a connection without data.
pub fn connect(address: &str) -> Result<Attempt, Failure> {
    let resolved: Vec<_> = address.to_socket_addrs().into_iter().flatten().collect();
    // Go prefers IPv4.
    let Some(target) = resolved.iter().min_by_key(|it| it.is_ipv6()) else {
        return Ok(Attempt { ip: None, result: Reach::NoSuchHost, resolved_by: None });
    };
    let result = match TcpStream::connect_timeout(target, CONNECT_TIMEOUT).map_err(|it| it.kind()) {
        Ok(_) => Reach::Open,
        Err(ErrorKind::ConnectionRefused) => Reach::Refused,
        Err(ErrorKind::TimedOut) => Reach::TimedOut,
        Err(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => Reach::NoRoute,
        Err(other) => return Err(unknown(format!("nclu could not connect to {address}: {other}"))),
    };
    let name = address.rsplit_once(':').filter(|_| address.parse::<SocketAddr>().is_err());
    let resolved_by = name.and_then(|(name, _)| {
        Some(resolver(&std::fs::read_to_string(HOSTS_FILE).ok()?, name, target.ip()))
    });
    Ok(Attempt { ip: Some(target.ip()), result, resolved_by })
}

fn resolver(hosts: &str, name: &str, ip: IpAddr) -> Resolver {
    let entry = hosts.lines().zip(1..).find_map(|(text, line)| {
        let words: Vec<_> = text.split('#').next()?.split_whitespace().collect();
        let (address, names) = words.split_first()?;
        let has_name = names.iter().any(|it| it.eq_ignore_ascii_case(name));
        (has_name && address.parse() == Ok(ip))
            .then_some(Resolver::HostsFile { line, has_other_names: names.len() > 1 })
    });
    entry.unwrap_or(Resolver::Dns)
}

/// The rules that drop packets to this port, whether they go to the peer or come from the peer.
pub fn blocks(peer: &str, port: &str) -> Result<Vec<Block>, Failure> {
    let no_route = || unknown(format!("this host has no route to {peer}"));
    let port = port.parse().map_err(|_| no_route())?;
    let resolved = (peer, port).to_socket_addrs().into_iter().flatten();
    let peer = resolved.min_by_key(|it| it.is_ipv6()).ok_or_else(no_route)?.ip();
    let own = own_address(peer).map_err(|_| no_route())?;
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    // Packets to any address of this host take the loopback interface.
    let is_used = |it: &&Interface| if own == peer { it.is_loopback() } else { it.ip() == own };
    let interface = interfaces.iter().find(is_used).map(|it| it.name.as_str());
    let filters = filters(peer.is_ipv4())?;
    let ends = [(Direction::In, peer, own), (Direction::Out, own, peer)];
    let protocols = [(Protocol::Tcp, "tcp"), (Protocol::Udp, "udp")];
    let blocks = itertools::iproduct!(ends, protocols).filter_map(|(ends, (protocol, name))| {
        let (direction, source, destination) = ends;
        let packet = Packet { direction, protocol: name, source, destination, port, interface };
        filters.iter().find_map(|(command, chains)| {
            let rule = firewall::dropping_rule(chains, &packet)?.to_owned();
            let saved_at = saved_at(&rule, if peer.is_ipv4() { IPV4_FILES } else { IPV6_FILES });
            Some(Block { direction, protocol, source: command.clone(), rule, saved_at })
        })
    });
    Ok(blocks.collect())
}

/// Connecting a UDP socket chooses a route, and sends nothing.
fn own_address(peer: IpAddr) -> io::Result<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((peer, 1))?;
    Ok(socket.local_addr()?.ip())
}

/// The chains of each packet filter that is installed, with the command that lists them.
fn filters(is_ipv4: bool) -> Result<Vec<(String, Vec<Chain>)>, Failure> {
    let save = if is_ipv4 { "iptables-save" } else { "ip6tables-save" };
    let listed = [
        (save, list(save, &[]).map(|it| it.map(|text| iptables::chains(&text)))),
        (
            "nft -a list ruleset",
            list("nft", &["--json", "list", "ruleset"])
                .map(|it| it.map(|text| nftables::chains(&text, is_ipv4))),
        ),
    ];
    if listed.iter().any(|(_, it)| it.is_ok())
        && !listed.iter().any(|it| matches!(it.1, Ok(Some(_))))
    {
        let denied = Failure::new(FailureKind::Denied, "only root can list the firewall's rules");
        return Err(denied.remedy("run nclu as root"));
    }
    Ok(listed.into_iter().filter_map(|(command, it)| Some((command.into(), it.ok()??))).collect())
}

/// An error if the program is not installed, and `None` if the program fails.
fn list(program: &str, arguments: &[&str]) -> io::Result<Option<String>> {
    let mut command = Command::new(program);
    command.env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin:/run/current-system/sw/bin");
    let ran = command.args(arguments).stdin(Stdio::null()).output()?;
    Ok(ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).into_owned()))
}

fn saved_at(rule: &str, files: &[&str]) -> Option<Location> {
    files.iter().find_map(|file| {
        let saved = std::fs::read_to_string(file).ok()?;
        let mut lines = saved.lines().map(iptables::text_of);
        let line = lines.position(|text| text.as_deref() == Some(rule))? + 1;
        let (file, text) = (file.to_string(), rule.to_owned());
        Some(Location { file, line, column: 1, width: text.len(), text, skipped: 0 })
    })
}

fn unknown(reason: String) -> Failure {
    Failure::new(FailureKind::Other, reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_open_while_something_listens() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        assert_eq!(connect(&address).unwrap().result, Reach::Open);
    }

    #[test]
    fn a_rule_is_found_in_a_file_that_leaves_out_its_modules() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "*filter\n-A INPUT -p udp --dport 8301 -j DROP\n").unwrap();
        let line = |listed: &str| {
            let rule = iptables::text_of(listed).unwrap();
            saved_at(&rule, &[file.path().to_str().unwrap()]).map(|at| at.line)
        };
        assert_eq!(line("-A INPUT -p udp -m udp --dport 8301 -j DROP"), Some(2));
        assert_eq!(line("-A INPUT -p tcp -m tcp --dport 8301 -j DROP"), None);
    }

    #[test]
    fn a_name_is_from_the_hosts_file_only_if_a_line_gives_it_that_address() {
        let hosts = "# 10.0.0.4 a\n10.0.0.5 a\n10.0.0.4 A # b\n";
        let of = |name| resolver(hosts, name, [10, 0, 0, 4].into());
        assert_eq!(of("a"), Resolver::HostsFile { line: 3, has_other_names: false });
        assert_eq!(of("b"), Resolver::Dns);
    }
}
