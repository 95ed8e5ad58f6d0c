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
        if self.enforced_token()?.is_none_or(|token| token.r#type == "management") {
            return Ok(false);
        }
        let failure = Failure::new(
            FailureKind::Filtered,
            "the Nomad token may lack permission to list all variables",
        )
        .remedy("use a management token, or grant variables:list on the path");
        Err(self.mark_not_checked("the paths of Nomad variables", failure))
    }

    /// The operator's Nomad token, unless ACLs are off.
    pub fn enforced_token(&self) -> Seen<Option<&'s Token>> {
        Ok(self.find(nomad::token())?.filter(|token| token.accessor != Token::ACLS_OFF))
    }
}
