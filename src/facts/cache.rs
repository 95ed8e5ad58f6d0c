//! Values that were worked out from a snapshot, kept until a read arrives that they went without.
//!
//! A live run asks its question many times. With this, only the rules that an answer concerns run again.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{Gaps, Seen};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Cache(pub(super) HashMap<String, Rc<Cached>>);

pub(super) struct Cached {
    pub value: Seen<Rc<dyn Any>>,
    pub misses: Misses,
}

/// What a computation had to do without.
#[derive(Default)]
pub(super) struct Misses {
    pub gaps: Gaps,
    /// The keys that it looked for in the snapshot in vain.
    pub lacked: HashSet<String>,
    /// The derived values whose traces are part of this one.
    parts: HashSet<String>,
}

impl Cache {
    /// Drops what the snapshot has outdated. Its reads are only ever added to.
    pub(super) fn revised(mut self, snapshot: &Snapshot) -> Self {
        let has_arrived = |key: &String| snapshot.reads.contains_key(key);
        self.0.retain(|_, cached| !cached.misses.lacked.iter().any(has_arrived));
        self
    }
}

impl Misses {
    /// Whoever uses a value has also done without all that it did.
    pub fn include(&mut self, key: &str, part: &Misses, rule: Option<&'static str>) {
        let is_clean = part.lacked.is_empty() && part.gaps.iter().next().is_none();
        if !is_clean && self.parts.insert(key.to_owned()) {
            self.lacked.extend(part.lacked.iter().cloned());
            part.gaps.iter().for_each(|(gap, _)| self.gaps.note(gap, rule));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::facts::{Cluster, Scope};
    use crate::snapshot::endpoints::consul;

    #[test]
    fn a_value_is_worked_out_again_only_when_a_read_that_its_parts_lacked_has_come() {
        let (mut snapshot, scope, runs) = (Snapshot::default(), Scope::default(), Cell::new(0));
        let mut cache = Cache::default();
        let mut pass = |snapshot: &Snapshot| {
            let cluster = Cluster::resume(snapshot, &scope, std::mem::take(&mut cache));
            let leader = || cluster.cached("leader", || cluster.get(consul::leader()).cloned());
            leader().ok();
            let known = cluster.cached_for_rule("rule", || {
                runs.set(runs.get() + 1);
                Ok(leader().is_ok())
            });
            cache = cluster.pause().0;
            (*known.unwrap(), runs.get())
        };
        let arrive = |snapshot: &mut Snapshot, request: crate::snapshot::Request, body: &str| {
            snapshot.reads.insert(request.key(), request.outcome(body.as_bytes()));
        };
        assert_eq!(pass(&snapshot), (false, 1));
        arrive(&mut snapshot, consul::peers().request, "[]");
        assert_eq!(pass(&snapshot), (false, 1));
        arrive(&mut snapshot, consul::leader().request, "\"10.0.0.1:8300\"");
        assert_eq!(pass(&snapshot), (true, 2));
        assert_eq!(pass(&snapshot), (true, 2));
    }
}
