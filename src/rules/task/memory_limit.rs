//! Which memory limit applies to a task, and how to raise it.

use serde_json::Value;

use super::steps::TaskBlock;
use crate::rules::prelude::*;

/// The value of `memory_max` that lifts the limit.
const NO_LIMIT: i64 = -1;
/// What Nomad gives a task that sets no `memory`, in MB.
const DEFAULT_MEMORY: i64 = 300;

pub struct Advice {
    pub cause: String,
    /// The setting to change, as a path in the task.
    pub path: &'static str,
    pub fix: String,
    pub edit: Step,
}

/// Finds the limit that applies, as the scheduler and the driver do. `is_child` says that the
/// killed process was not the task's main process.
pub fn advice(cluster: &Cluster, block: TaskBlock, is_child: bool) -> Seen<Advice> {
    let task = block.task;
    let (killed, whose) =
        if is_child { ("a child process", "the task's") } else { ("the task", "its") };
    let (memory, max) = (task.resources.memory_mb, task.resources.memory_max_mb);
    let wants_more = max > memory || max == NO_LIMIT;
    let may_grow = wants_more
        && cluster.get(nomad::scheduler())?.scheduler_config.memory_oversubscription_enabled;
    let hard_limit = task.config.get("memory_hard_limit").and_then(Value::as_i64).unwrap_or(0);
    // Nothing records how much the task would have used.
    let higher = |limit: i64| limit.saturating_mul(2).max(DEFAULT_MEMORY);
    let raise = |limit: i64, setting: &str, name: &str, path: &'static str| Advice {
        cause: format!("{killed} is killed at {whose} memory limit of {limit} MB"),
        path,
        fix: format!(
            "raise {setting} in the task's {name} block, for example to {}",
            higher(limit)
        ),
        edit: block.set(path.split('/').next().unwrap_or(path), json!({setting: higher(limit)})),
    };
    Ok(match () {
        _ if may_grow && max == NO_LIMIT => Advice {
            cause: "the node ran out of memory. The task has no limit of its own, because it sets \
                memory_max = -1"
                .into(),
            path: "Resources/MemoryMaxMB",
            fix: format!(
                "raise memory from {memory} MB to what the task really uses, so that the scheduler \
                 leaves room for the task"
            ),
            edit: block.set("Resources", json!({"memory": higher(memory)})),
        },
        _ if hard_limit > if may_grow { max } else { 0 } => {
            raise(hard_limit, "memory_hard_limit", "config", "Config/memory_hard_limit")
        }
        _ if may_grow => raise(max, "memory_max", "resources", "Resources/MemoryMaxMB"),
        _ => {
            let mut advice = raise(memory, "memory", "resources", "Resources/MemoryMB");
            if wants_more {
                advice.cause +=
                    ". Nomad ignores memory_max, because memory oversubscription is disabled";
                advice.fix += ". Or enable oversubscription with `nomad operator scheduler \
                    set-config -memory-oversubscription=true`, which applies to new allocations";
            }
            advice
        }
    })
}
