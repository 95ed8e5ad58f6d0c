//! Shows from a few short lists that a query finds instances, which spares a request for each name.

use super::Call;
use crate::facts::Seen;
use crate::parse::template::Function;

impl Call<'_> {
    /// False says nothing: the funnel has to be worked out.
    pub fn is_plainly_answered(&self) -> Seen<bool> {
        let (cluster, target) = (self.renderer().cluster, &self.target);
        let is_plain = self.query.function == Function::Service && target.tag.is_none();
        if !is_plain || !target.accepts("passing") || !cluster.scope.is_whole() {
            return Ok(false);
        }
        let Some(consul) = self.consul()?.filter(|consul| !consul.has_acls()) else {
            return Ok(false);
        };
        consul.passes_everywhere(&target.name)
    }
}
