//! Judges a job file's keys by the release of Nomad that the job is for.

use super::JobFile;
use super::problem::{Problem, ProblemKind};
use super::schema::{JOB, KNOWN_RELEASES, Release};

/// The use of a key that only some releases have.
#[derive(Clone, Debug)]
pub struct VersionedKey {
    /// What to report for a release that does not have the key.
    pub problem: Problem,
    pub added: Option<Release>,
    pub removed: Option<Release>,
}

pub fn dotted((major, minor, patch): Release) -> String {
    format!("{major}.{minor}.{patch}")
}

/// The first release that no longer has this key of the `job` block.
pub fn removal_of(key: &str) -> Option<Release> {
    JOB.history(key)[1]
}

impl VersionedKey {
    fn problem_in(&self, release: Release) -> Option<Problem> {
        let help = match (self.added, self.removed) {
            (Some(added), _) if release < added => {
                format!("remove the key, or upgrade to Nomad {} or later", dotted(added))
            }
            (_, Some(removed)) if release >= removed => {
                format!("remove the key. Nomad no longer has the key from {}", dotted(removed))
            }
            _ => return None,
        };
        Some(Problem { help: Some(help), ..self.problem.clone() })
    }
}

impl JobFile {
    /// Adds a problem for each key that the release does not have. A release that the tables do
    /// not cover may have any key, even one that looks misspelled or misplaced.
    pub fn check_keys_for(&mut self, release: Release) {
        if !KNOWN_RELEASES.contains(&release) {
            let unknown = self.problems.iter_mut().filter(|problem| problem.is_unknown_key);
            unknown.for_each(|problem| problem.kind = ProblemKind::UnverifiedKey);
        }
        self.problems.extend(self.versioned_keys.iter().filter_map(|key| key.problem_in(release)));
    }
}
