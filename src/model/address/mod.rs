//! Which address Nomad gives a service and each of its checks.

mod choice;
mod driver;
mod exposure;
mod placed;

pub use choice::{Choice, Number, Place, Unusable};
pub use driver::DriverNetwork;
pub use exposure::Exposure;
pub use placed::Placed;

/// `10.0.0.2:80`, `[fd00::2]:80`, or the host alone where there is no port.
pub fn socket(host: &str, port: i64) -> String {
    match port {
        0 => host.to_owned(),
        _ if host.contains(':') => format!("[{host}]:{port}"),
        _ => format!("{host}:{port}"),
    }
}
