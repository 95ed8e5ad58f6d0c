//! The policies that a Vault token gets from its entity, and from the entity's groups.

use super::VaultRole;
use crate::facts::{Cluster, Seen, all_seen};
use crate::parse::selector::Claim;
use crate::snapshot::endpoints::vault;

impl<'a> VaultRole<'a> {
    /// `None` if nclu cannot tell which entity and groups the login gets.
    pub fn entity_policies(&self, cluster: &Cluster<'a>) -> Seen<Option<Vec<&'a str>>> {
        let Claim::Is(name) = self.login.claim(&self.role.user_claim) else { return Ok(None) };
        if self.mount.r#type != "jwt" || !self.role.groups_claim.is_empty() {
            return Ok(None);
        }
        let listed = cluster.find(vault::entity_aliases())?.into_iter();
        let mut aliases = listed.flat_map(|reply| reply.data.key_info.values());
        let alias = aliases.find(|it| {
            it.mount_accessor == self.mount.accessor && it.name.eq_ignore_ascii_case(&name)
        });
        // The first login creates an entity that has no policies.
        let Some(alias) = alias else { return Ok(Some(Vec::new())) };
        let entity = &cluster.get(vault::entity(&alias.canonical_id))?.data;
        let groups = all_seen(entity.group_ids.iter().map(|id| cluster.get(vault::group(id))))?;
        let holders = groups.into_iter().map(|group| &group.data).chain([entity]);
        Ok(Some(holders.flat_map(|holder| &holder.policies).map(String::as_str).collect()))
    }
}
