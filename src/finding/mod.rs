//! Findings as data: what rules report, how effects fold under causes, and the verdict. No I/O.

mod fault;
mod fold;
mod report;
mod state;
mod subject;
mod table;

pub use fault::{Confidence, Evidence, Fault, Fix, Risk, Severity, Spot};
pub use fold::{Graph, fold};
pub use report::{About, Effect, Finding, NotChecked, Policy, Report, Status, Summary};
pub use state::State;
pub use subject::{Kind, Subject};
pub use table::{Table, View};
