//! The memory that a job needs for the values that its blocks inherit.

use super::eval::cost;
use super::tree::Node;

/// The fields that are copied to inner blocks, or into the default names of inner blocks.
const INHERITED: [&str; 10] = [
    "Vault",
    "Secrets",
    "Update",
    "Reschedule",
    "Migrate",
    "RestartPolicy",
    "CheckRestart",
    "Name",
    "TaskName",
    "OnUpdate",
];
const HEIRS: [&str; 4] = ["TaskGroups", "Tasks", "Services", "Checks"];

/// An upper estimate in bytes, for the blocks inside `block`. `outer` is what `block` inherits.
pub fn cost_of_copies(block: &Node, outer: usize) -> usize {
    let own = INHERITED.iter().filter_map(|key| block.get(key)).map(|node| cost(node, 0));
    let each = own.fold(outer, usize::saturating_add);
    let heirs = HEIRS.iter().flat_map(|key| block.blocks(key));
    heirs.map(|heir| each.saturating_add(cost_of_copies(heir, each))).fold(0, usize::saturating_add)
}
