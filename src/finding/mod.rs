//! Findings as data: what rules report, how effects fold under causes, and the verdict. No I/O.

mod added_rules;
mod baseline;
mod broken_agents;
mod change;
mod coverage;
mod edit;
mod fault;
mod filter;
mod fix;
mod fold;
mod graph;
mod ignore;
mod report;
mod state;
mod step;
mod subject;
mod table;

pub use baseline::{Baseline, BaselineEntry};
pub use change::{ChangedField, Moment, RecentChange};
pub use coverage::Coverage;
pub use edit::{Block, Change, Edit};
pub use fault::{Confidence, Evidence, Fault, JobLocation, Key, Severity};
pub use filter::{Filter, Hidden, only_new};
pub use fix::{Fix, Risk};
pub use fold::fold;
pub use graph::Graph;
pub use ignore::{IdleIgnore, Ignore, Rules, Target};
pub use report::{About, Effect, Finding, NotChecked, Policy, Report, Status};
pub use state::{GroupKey, State};
pub use step::{Action, JOB_FILE, Place, Purpose, Step, nclu_words};
pub use subject::{Kind, Subject};
pub use table::{Table, View};
