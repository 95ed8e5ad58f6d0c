//! Proves from a few short lists that a query finds instances. This saves a request per service.

use super::Call;
use crate::facts::Seen;
use crate::parse::template::Function;

impl Call<'_> {
    /// `false` proves nothing: the caller must then compute the query's trace.
    pub fn is_known_to_have_instances(&self) -> Seen<bool> {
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
