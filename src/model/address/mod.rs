//! Which address Nomad gives a service and each of its checks.

mod choice;
mod driver;
mod exposure;
mod placed;

pub use choice::{Choice, Number, Place, Unusable};
pub use driver::DriverNetwork;
pub use exposure::Exposure;
pub use placed::Placed;
