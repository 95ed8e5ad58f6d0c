//! Which keys Consul's KV store has. Values are never kept.

use super::Consul;
use crate::facts::Seen;
use crate::snapshot::endpoints::consul;

impl<'a> Consul<'a> {
    /// The names that the token may see, in order. Absence proves nothing under ACLs.
    pub fn keys(self) -> Seen<&'a [String]> {
        Ok(self.cluster.find(consul::keys(self.dc))?.map_or(&[], Vec::as_slice))
    }

    pub fn has_key(self, key: &str) -> Seen<bool> {
        let scope = self.cluster.scope;
        // One list serves every job; for a few jobs, their keys cost less than the whole store.
        if scope.jobs.is_empty() || self.cluster.already_read(consul::keys(self.dc)).is_some() {
            let is_listed = self.keys()?.binary_search_by(|known| known.as_str().cmp(key)).is_ok();
            if is_listed || (!scope.overlay.is_empty() && !self.has_acls()) {
                return Ok(is_listed);
            }
        }
        // Unlike the list, a key is denied rather than left out.
        Ok(self.cluster.find(consul::key(key, self.dc))?.is_some())
    }
}
