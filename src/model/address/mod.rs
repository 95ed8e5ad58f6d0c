//! Which address Nomad gives a service and each of its checks, and where that address leads.

mod bind;
mod choice;
mod default_address;
mod destination;
mod driver;
mod placed;
mod route;
mod suspect;
mod this_host;

pub use bind::BindFailure;
pub use choice::{Choice, Number, Place, Unusable};
pub use default_address::DefaultAddress;
pub use destination::{Destination, Listening, LocalAlloc};
pub use driver::DriverNetwork;
pub use placed::Placed;
pub use route::{Route, TaskNetwork};
pub use suspect::Suspect;
pub use this_host::{local_nodes, sockets_on};
