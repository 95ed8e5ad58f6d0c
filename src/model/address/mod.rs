//! Which address Nomad gives a service and each of its checks.

mod choice;
mod default_address;
mod driver;
mod placed;

pub use choice::{Choice, Number, Place, Unusable};
pub use default_address::DefaultAddress;
pub use driver::DriverNetwork;
pub use placed::Placed;
