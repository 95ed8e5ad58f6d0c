//! A whole examination: run the rules, read the data that they need, confirm, filter and fold.

mod about;
mod changed;
pub mod changes;
mod confirm;
mod elsewhere;
mod gate;
mod question;
mod reading;
mod session;
pub mod settings;
pub mod snapshot;
pub mod wait;
mod well;
mod well_in_consul;

use confirm::confirm;
pub use gate::{Gate, Verdict};
pub use question::Question;
use reading::{Found, run_rules};
pub use session::{Session, Source};

/// With up to this many jobs, reading all of them costs no more than choosing among them.
const FEW_JOBS: usize = 20;

/// Answers a question about the cluster. `--wait` repeats the same steps in [`wait`].
pub fn examine(session: &mut Session, question: &Question, gate: &Gate) -> Verdict {
    let scope = gate.apply_strict(question.scope.clone());
    let question = &Question { scope, subject: question.subject.clone(), ..*question };
    // 1. Run the rules on the scope alone. The session reads whatever they ask for.
    let found = run_rules(session, question, &[]);
    // 2. If they find a problem, read again to confirm it, and look for its cause elsewhere.
    let found = confirm(session, question, found);
    // 3. Apply the ignores and the baseline, put effects under their causes, and decide.
    gate.judge(session, question, found)
}
