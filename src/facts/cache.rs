//! Values computed from a snapshot, each kept until a read that it was missing arrives.
//!
//! A live run evaluates its question many times. With the cache, only the rules that a new answer
//! affects run again.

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

/// The data that a computation was missing.
#[derive(Default)]
pub(super) struct Misses {
    pub gaps: Gaps,
    /// The keys that the computation did not find in the snapshot.
    pub missing_keys: HashSet<String>,
    /// The keys of the cached values whose misses are already included.
    parts: HashSet<String>,
}

impl Cache {
    /// Drops the values that new reads have made stale. Reads are only ever added to a snapshot.
    pub(super) fn without_stale(mut self, snapshot: &Snapshot) -> Self {
        let has_arrived = |key: &String| snapshot.reads.contains_key(key);
        self.0.retain(|_, cached| !cached.misses.missing_keys.iter().any(has_arrived));
        self
    }
}

impl Misses {
    /// Adds the misses of a cached value to those of the computation that uses the value.
    pub fn include(&mut self, key: &str, part: &Misses, rule: Option<&'static str>) {
        let is_clean = part.missing_keys.is_empty() && part.gaps.iter().next().is_none();
        if !is_clean && self.parts.insert(key.to_owned()) {
            self.missing_keys.extend(part.missing_keys.iter().cloned());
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
    fn a_value_is_recomputed_only_when_a_missing_read_arrives() {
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
