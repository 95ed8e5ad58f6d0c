//! Which keys Consul's KV store has. Values are never kept.

use super::Consul;
use crate::facts::Seen;
use crate::snapshot::FailureKind;
use crate::snapshot::endpoints::consul;

impl<'a> Consul<'a> {
    /// The keys that the token may see, sorted. With ACLs, a key that is not listed may still
    /// exist.
    pub fn keys(self) -> Seen<&'a [String]> {
        Ok(self.cluster.find(consul::keys(self.dc))?.map_or(&[], Vec::as_slice))
    }

    pub fn has_key(self, key: &str) -> Seen<bool> {
        let scope = self.cluster.scope;
        // One list serves every job. For a few jobs, reading their keys is cheaper than listing all
        // keys.
        if scope.jobs.is_empty() || self.cluster.already_read(consul::keys(self.dc)).is_some() {
            match self.keys() {
                Ok(keys) if keys.binary_search_by(|known| known.as_str().cmp(key)).is_ok() => {
                    return Ok(true);
                }
                Ok(_) if !scope.overlay.is_empty() && !self.has_acls() => return Ok(false),
                // With `acl.enable_key_list_policy`, a token may read keys that it may not list.
                Err(gap) if gap.failure().kind != FailureKind::Denied => return Err(gap),
                _ => {}
            }
        }
        // The list omits a hidden key, but a request for that key is denied.
        Ok(self.cluster.find(consul::key(key, self.dc))?.is_some())
    }
}
