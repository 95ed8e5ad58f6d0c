//! Whether the Consul keys and Nomad variables that templates read exist. Values are never kept.

use super::Call;
use crate::model::{Cluster, Consul, JobKey, Seen};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Token, Variable};
use crate::snapshot::{Failure, FailureKind};

impl<'a> Consul<'a> {
    /// The names that the token may see, in order. Absence proves nothing under ACLs.
    pub fn keys(self) -> Seen<&'a [String]> {
        Ok(self.cluster.find(consul::keys(self.dc))?.map_or(&[], Vec::as_slice))
    }

    pub fn has_key(self, key: &str) -> Seen<bool> {
        let scope = self.cluster.scope;
        // One list serves every job; for a few jobs, their keys cost less than the whole store.
        if scope.jobs.is_empty() || self.cluster.peek(consul::keys(self.dc)).is_some() {
            let is_listed = self.keys()?.binary_search_by(|known| known.as_str().cmp(key)).is_ok();
            if is_listed || (!scope.proposed.is_empty() && !self.has_acls()) {
                return Ok(is_listed);
            }
        }
        // Unlike the list, a key is denied rather than left out.
        Ok(self.cluster.find(consul::key(key, self.dc))?.is_some())
    }
}

impl<'s> Cluster<'s> {
    /// Those that the token may list.
    pub fn variables(&self) -> Seen<&'s [Variable]> {
        Ok(self.get(nomad::variables())?)
    }

    pub fn has_variable(&self, path: &str, namespace: &str) -> Seen<bool> {
        if self.variables()?.iter().any(|known| known.path == path && known.namespace == namespace)
        {
            return Ok(true);
        }
        if self.enforced_token()?.is_none_or(|token| token.r#type == "management") {
            return Ok(false);
        }
        let failure =
            Failure::new(FailureKind::Filtered, "the Nomad token may not list all of them")
                .remedy("use a management token, or grant variables:list on the path");
        Err(self.cannot_judge("the paths of Nomad variables", failure))
    }

    /// The operator's Nomad token, unless ACLs are off.
    pub fn enforced_token(&self) -> Seen<Option<&'s Token>> {
        Ok(self.find(nomad::token())?.filter(|token| token.accessor != Token::ACLS_OFF))
    }
}

impl Call<'_> {
    /// The paths that a task may read under ACLs without a policy of its own.
    pub fn own_variable_paths(&self) -> [String; 4] {
        let (group, task) = (self.renderer().group, self.renderer().task);
        let job = JobKey::origin(group.job);
        let steps = ["nomad/jobs", &job.id, &group.name, &task.name];
        [1, 2, 3, 4].map(|depth| steps[..depth].join("/"))
    }
}
