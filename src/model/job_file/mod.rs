//! What a server would make of a job file.

mod constraints;
mod defaults;
mod refusals;
mod sidecars;

use crate::syntax::job::{Node, Problem};

/// A version of Nomad.
pub type Release = (u64, u64, u64);

/// Turns a job as it is sent into the job as it is stored, and says why it would be refused.
pub fn submit(job: &mut Node, release: Release) -> Vec<Problem> {
    defaults::fill(job, release);
    sidecars::inject(job, release);
    let refusals = refusals::find(job, release);
    constraints::inject(job, release);
    refusals
}
