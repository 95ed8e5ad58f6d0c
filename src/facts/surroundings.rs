//! The nodes of the jobs in scope, and what else runs on those nodes.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;

use super::{Cluster, Seen, all_seen};
use crate::snapshot::FailureKind;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Alloc, short_id};

/// The nodes' IDs go into one URL, and proxies refuse a URL of several kilobytes.
const MAX_NODES_IN_FILTER: usize = 200;

impl<'s> Cluster<'s> {
    /// The IDs of the nodes on which the jobs in scope run or have run.
    pub fn nodes_of_jobs(&self) -> Seen<Rc<BTreeSet<String>>> {
        self.cached("the nodes of the jobs in scope", || {
            let allocs = all_seen(self.jobs().into_iter().map(|job| self.allocs_of_job(job)))?;
            Ok(allocs.into_iter().flatten().map(|alloc| alloc.node_id.clone()).collect())
        })
    }

    /// The allocations of any job on the nodes in scope. The list may hold others too.
    pub fn allocs_on_nodes_in_scope(&self) -> Seen<&'s [Alloc]> {
        if self.uses_list_of_allocs() {
            return self.allocs();
        }
        let nodes = self.nodes_of_jobs()?;
        let ids = nodes.iter().map(|id| short_id(id)).collect_vec();
        let is_plain = |id: &&str| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if ids.is_empty() {
            return Ok(&[]);
        } else if ids.len() > MAX_NODES_IN_FILTER || !ids.iter().all(is_plain) {
            return self.allocs();
        }
        // A Nomad that has no filters yet returns every allocation.
        match self.get(nomad::allocs_where(&format!(r#"NodeID matches "^({})""#, ids.join("|")))) {
            Err(gap) if gap.failure().kind != FailureKind::NotRecorded => self.allocs(),
            allocs => Ok(allocs?),
        }
    }
}
