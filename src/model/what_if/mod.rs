//! What a step would take away, and who depends on that.
//!
//! A drain, a lost node, a stopped job and a job's new version all end some allocations. The
//! services and plugins that only those allocations provide go with them.

mod each;
mod fate;
mod plugins;
mod services;
mod users;
mod voters;

pub use each::{Critical, Reason};
pub use fate::{Fate, Fates};
pub use plugins::LostPlugin;
pub use services::{LostService, Part, Registry};
pub use users::{User, Users};
pub use voters::Voters;
