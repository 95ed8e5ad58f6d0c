//! The paths of Nomad variables. Values are never kept.

use super::{Cluster, Seen};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Token, Variable};
use crate::snapshot::{Failure, FailureKind};

impl<'s> Cluster<'s> {
    /// The variables that the token may list.
    pub fn variables(&self) -> Seen<&'s [Variable]> {
        Ok(self.get(nomad::variables())?)
    }

    pub fn has_variable(&self, path: &str, namespace: &str) -> Seen<bool> {
        if self.variables()?.iter().any(|known| known.path == path && known.namespace == namespace)
        {
            return Ok(true);
        }
        self.sees_all_variables().map(|()| false)
    }

    pub fn sees_all_variables(&self) -> Seen<()> {
        if !self.token_has_policies()? {
            return Ok(());
        }
        let failure = Failure::new(
            FailureKind::Filtered,
            "the Nomad token may lack permission to list all variables",
        )
        .remedy("use a management token, or grant variables:list on the path");
        Err(self.mark_not_checked("the paths of Nomad variables", failure))
    }

    /// Whether Nomad's ACLs are on. A workload identity has no token to read, but can list its own
    /// policies.
    pub fn enforces_acls(&self) -> Seen<bool> {
        Ok(match self.find(nomad::token())? {
            Some(token) => token.accessor != Token::ACLS_OFF,
            None => self.find(nomad::own_policies())?.is_some(),
        })
    }

    /// Whether policies limit the operator's token, so that a list may be filtered.
    pub fn token_has_policies(&self) -> Seen<bool> {
        let is_management = self.find(nomad::token())?.is_some_and(|it| it.r#type == "management");
        Ok(!is_management && self.enforces_acls()?)
    }
}
