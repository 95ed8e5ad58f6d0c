//! The jobs that are meant to run, and their deployments.

use std::collections::HashMap;

use super::{Cluster, Group, JobKey, Seen, all_seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, Deployment, Job, JobHistory, JobStub, ScaleStatus};

/// Stopped jobs and finished batch runs are not current. A dead service job is, because it should
/// run.
fn is_current(job: &JobStub) -> bool {
    !job.stop && !job.has_ended()
}

impl<'s> Cluster<'s> {
    /// The jobs in scope that could be read.
    pub fn jobs(&self) -> Vec<&'s Job> {
        if !self.proposed_jobs().is_empty() {
            return self.proposed_jobs().iter().collect();
        }
        // Cached, because nearly every rule starts here.
        let keys = self.cached("the reads of the jobs in scope", || {
            let in_scope = self.job_stubs_in_scope().filter(|job| is_current(job));
            let seen = in_scope.map(JobKey::from).filter(|job| self.job(job).is_ok());
            Ok(seen
                .map(|job| nomad::job(&job.id, &job.namespace).request.key())
                .collect::<Vec<_>>())
        });
        keys.unwrap_or_default().iter().filter_map(|key| self.already_read_at(key)).collect()
    }

    pub fn groups(&self) -> impl Iterator<Item = Group<'s>> + use<'s> {
        self.jobs().into_iter().flat_map(Group::all_of)
    }

    /// Every current job that the token may see. A proposed job replaces the stored job with its
    /// key.
    pub fn all_jobs(&self) -> Seen<Vec<&'s Job>> {
        let proposed = self.proposed_jobs();
        let keys = self.job_stubs()?.iter().filter(|job| is_current(job)).map(JobKey::from);
        let stored = keys.filter(|key| !proposed.iter().any(|job| JobKey::from(job) == *key));
        let stored = all_seen(stored.map(|key| self.job(&key)))?;
        Ok(stored.into_iter().flatten().chain(proposed).collect())
    }

    /// Includes stopped and finished jobs.
    pub fn job_stubs(&self) -> Seen<&'s [JobStub]> {
        self.or_empty(self.get(nomad::jobs()))
    }

    pub fn job_stub(&self, key: &JobKey) -> Seen<Option<&'s JobStub>> {
        let stubs = self.job_stubs()?;
        let index = self.cached("jobs by key", || {
            Ok(stubs
                .iter()
                .enumerate()
                .map(|(at, job)| (job.into(), at))
                .collect::<HashMap<JobKey, _>>())
        })?;
        Ok(index.get(key).map(|&at| &stubs[at]))
    }

    /// The newest stored version.
    pub fn job(&self, key: &JobKey) -> Seen<Option<&'s Job>> {
        self.find(nomad::job(&key.id, &key.namespace))
    }

    /// `None` for a version that Nomad no longer has.
    pub fn job_version(&self, key: &JobKey, version: u64) -> Seen<Option<&'s Job>> {
        let all = self.get(nomad::job_versions(&key.id, &key.namespace))?;
        Ok(all.versions.iter().find(|job| job.version == version))
    }

    /// The group as this allocation runs it, which during or after a rollout is an older version.
    pub fn group_of(&self, alloc: &Alloc) -> Seen<Option<Group<'s>>> {
        let key = JobKey::from(alloc);
        let job = match self.job(&key)? {
            Some(job) if job.version != alloc.job_version => {
                self.job_version(&key, alloc.job_version)?
            }
            newest => newest,
        };
        Ok(job.and_then(|job| Group::of_alloc(job, alloc)))
    }

    /// The group as it was when the allocation was placed, before any in-place update. If Nomad
    /// no longer has that version, this is the oldest version that Nomad has.
    pub fn group_when_placed(&self, alloc: &Alloc) -> Seen<Option<Group<'s>>> {
        let key = JobKey::from(alloc);
        let is_earlier =
            |job: &&Job| job.version <= alloc.job_version && job.submit_time <= alloc.create_time;
        let job = match self.job(&key)?.filter(is_earlier) {
            None => {
                let versions = &self.get(nomad::job_versions(&key.id, &key.namespace))?.versions;
                let oldest = versions.iter().min_by_key(|job| job.version);
                versions.iter().filter(is_earlier).max_by_key(|job| job.version).or(oldest)
            }
            newest => newest,
        };
        Ok(job.and_then(|job| Group::of_alloc(job, alloc)))
    }

    /// How the job's versions differ. `None`, without a request, for a job that has only version 0.
    pub fn history_of(&self, job: &Job) -> Seen<Option<&'s JobHistory>> {
        let (key, has_history) = (JobKey::from(job), job.version > 0 && !job.proposed);
        if has_history { self.find(nomad::job_history(&key.id, &key.namespace)) } else { Ok(None) }
    }

    /// Scaling creates a version, so this too is `None` for a job that has only version 0.
    pub fn scaling_of(&self, job: &Job) -> Seen<Option<&'s ScaleStatus>> {
        let (key, has_history) = (JobKey::from(job), job.version > 0 && !job.proposed);
        if has_history { self.find(nomad::job_scaling(&key.id, &key.namespace)) } else { Ok(None) }
    }

    /// The job's latest deployment, which may be of an older version.
    pub fn deployment_of(&self, job: &Job) -> Seen<Option<&'s Deployment>> {
        if job.proposed {
            return Ok(None);
        }
        let deployments = self.get(nomad::deployments())?;
        let latest = self.cached("latest deployments", || {
            let mut order: Vec<_> = deployments.iter().enumerate().collect();
            order.sort_by_key(|(_, deployment)| deployment.create_index);
            let keyed = order.into_iter().map(|(at, d)| (JobKey::new(&d.namespace, &d.job_id), at));
            Ok(keyed.collect::<HashMap<_, _>>())
        })?;
        Ok(latest.get(&job.into()).map(|&at| &deployments[at]))
    }

    /// The jobs that could be listed, including stopped and finished jobs. The missing part is
    /// listed as not checked.
    pub fn visible_job_stubs(&self) -> Seen<&'s [JobStub]> {
        self.or_empty(self.get_some(nomad::jobs()))
    }

    /// The stored jobs in scope, including stopped and finished jobs. Empty for a question about
    /// proposed jobs.
    pub fn job_stubs_in_scope(&self) -> impl Iterator<Item = &'s JobStub> + use<'s> {
        let scope = self.scope;
        let stubs = scope.overlay.is_empty().then(|| self.visible_job_stubs().ok()).flatten();
        stubs.into_iter().flatten().filter(|job| scope.holds(job))
    }

    /// How many jobs are in scope, if their list has been read. This makes no new request.
    pub fn jobs_read(&self) -> usize {
        self.already_read(nomad::jobs()).map_or(0, |_| self.jobs().len())
    }

    /// The proposed job with this key, or else the stored one.
    pub fn current_job(&self, key: &JobKey) -> Seen<Option<&'s Job>> {
        let proposed = self.proposed_jobs().iter().find(|job| JobKey::from(*job) == *key);
        proposed.map_or_else(|| self.job(key), |job| Ok(Some(job)))
    }

    /// The job as read from the leader, so it is never older than a completed submission.
    pub fn job_from_leader(&self, key: &JobKey) -> Seen<&'s Job> {
        self.get(nomad::newest_job(&key.id, &key.namespace))
    }

    /// The periodic or parameterized job that launched this job. This makes no request.
    pub fn parent_of(&self, key: &JobKey) -> Option<JobKey> {
        let job = self.already_read(nomad::job(&key.id, &key.namespace))?;
        (!job.parent_id.is_empty()).then(|| JobKey::origin(job))
    }
}
