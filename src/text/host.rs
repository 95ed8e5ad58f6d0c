//! Host names and addresses as they are written.

use std::net::IpAddr;

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The host and the port of an `http` or `https` URL.
pub fn socket_of_url(url: &str) -> Option<(&str, u16)> {
    let (scheme, rest) = url.split_once("://")?;
    let server = rest.split('/').next()?;
    let (host, port) = match server.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (server, if scheme == "https" { 443 } else { 80 }),
    };
    Some((host.trim_matches(['[', ']']), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_a_port_or_that_of_its_scheme() {
        assert_eq!(socket_of_url("http://[::1]:8200/v1"), Some(("::1", 8200)));
        assert_eq!(socket_of_url("https://[::1]/a:1"), Some(("::1", 443)));
        assert_eq!(socket_of_url("unix:///run/consul.sock").map(|it| it.0), Some(""));
    }
}
