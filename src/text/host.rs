//! Host names and addresses as they are written.

use std::net::IpAddr;

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
