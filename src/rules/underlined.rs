//! The steps that replace the text which a fault underlines in its job.

use std::fmt::Display;

use super::prelude::*;
use crate::finding::JobLocation;
use crate::snapshot::nomad::Job;

const VALUE: &str = "<VALUE>";

impl Fault {
    /// Adds no step if `underlining` gave no replacement.
    pub(super) fn replacing_underlined(self, job: &Job) -> Self {
        match self.job_location.clone() {
            Some(JobLocation { path, text: Some(old), replacement: Some(new), .. }) => {
                self.edit_job(job, &path, Edit::replace(old, new))
            }
            _ => self,
        }
    }

    /// Without a replacement, the operator fills in a blank with this `meaning`.
    pub(super) fn replacing_underlined_or(self, job: &Job, meaning: impl Display) -> Self {
        match self.job_location.clone() {
            Some(JobLocation { path, text: Some(old), replacement: None, .. }) => {
                let step = Step::edit_job(job, &path, Edit::replace(old, VALUE));
                self.step_in_job(job, step.blank(VALUE, meaning))
            }
            _ => self.replacing_underlined(job),
        }
    }
}
