//! Reads the listening sockets of this host and of its tasks' networks. It opens no connection.

#[cfg(target_os = "linux")]
mod connections;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod owner;

#[cfg(target_os = "linux")]
pub use connections::{callers, holders};
#[cfg(target_os = "linux")]
pub use linux::{read, tcp_ports};

#[cfg(not(target_os = "linux"))]
pub fn holders(_: std::net::IpAddr, _: u16) -> Vec<crate::snapshot::host::usage::Holder> {
    Vec::new()
}

#[cfg(not(target_os = "linux"))]
pub fn read() -> Result<crate::snapshot::host::sockets::Sockets, crate::snapshot::Failure> {
    use crate::snapshot::{Failure, FailureKind};
    Err(Failure::new(FailureKind::Other, "nclu reads sockets only on Linux"))
}

#[cfg(not(target_os = "linux"))]
pub fn tcp_ports(_: u32) -> Option<Vec<u16>> {
    None
}
