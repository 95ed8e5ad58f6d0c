//! What a step would take away, and who depends on that.
//!
//! A drain, a lost node, a stopped job and a job's new version all end some allocations. The
//! services and plugins that only those allocations provide go with them.

mod delay;
mod each;
mod failed_version;
mod fate;
mod next_run;
mod plugins;
mod scaling;
mod services;
mod users;
mod voters;

pub use delay::{Delay, DelaySetting};
pub use each::{Critical, Reason};
pub use failed_version::FailedVersion;
pub use fate::{Fate, Fates};
pub use next_run::NextRun;
pub use plugins::LostPlugin;
pub use scaling::fits_twice;
pub use services::{LostService, Part, Registry};
pub use users::{User, Users, services_used_by};
pub use voters::Voters;
