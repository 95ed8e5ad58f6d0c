use super::{Case, for_each_displaced};
use crate::model::what_if::{Delay, DelaySetting};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "what-if-replaced-late",
    title: "The allocations of a lost node would be replaced only after a long wait",
    fault: "With `lost_after` in its `disconnect` block, a group's allocation is replaced by the \
            `reschedule` block: after its delay, or only after `lost_after` if rescheduling is \
            off. With `stop_on_client_after`, Nomad waits for that time.",
    not_a_fault: "A wait of at most a minute. A drain. A group without a `disconnect` block, \
                  whose lost allocations are replaced at once.",
    fix: "Allow rescheduling with a short delay, or ignore the rule for a job that should wait.",
    check: |cluster| for_each_displaced(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let Case { outage, group, .. } = *case;
    let Some(delay) = Delay::of(outage, case.displaced) else { return Ok(None) };
    let (cause, fix, block, settings) = match delay.setting {
        DelaySetting::LostAfter => (
            "the reschedule block allows no attempts, so Nomad waits for lost_after in the \
             disconnect block",
            "allow rescheduling",
            "ReschedulePolicy",
            json!({"unlimited": true, "delay": "30s"}),
        ),
        DelaySetting::RescheduleDelay => (
            "the disconnect block has lost_after, so Nomad waits for the delay of the reschedule \
             block",
            "shorten the reschedule delay",
            "ReschedulePolicy",
            json!({"delay": "30s"}),
        ),
        DelaySetting::StopOnClientAfter => (
            "Nomad waits for stop_on_client_after in the disconnect block",
            "shorten stop_on_client_after",
            "Disconnect",
            json!({"stop_on_client_after": "30s"}),
        ),
    };
    let summary = format!("after {outage}, the allocations of {group} {delay}");
    let merged = format!("after {outage}, the allocations of jobs {{names}} {delay}");
    let fault = case
        .fault(Severity::Warning, summary)
        .merge(delay.time, merged)
        .cause(cause)
        .seen(case.job_source(), format!("the wait is {}", duration(delay.time)))
        .fix(Risk::Safe, format!("first {fix}, unless the job should wait for its node"))
        .edit_job(group.job, &format!("{}/{block}", group.path()), Edit::set(settings))
        .explains([State::NotRunning(group.into())]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::WhatIf;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::node_critical;
    use crate::rules::what_if::testing::{open_cluster, replacements};

    const MINUTE: i64 = 60_000_000_000;

    fn with(disconnect: serde_json::Value, delay: i64) -> Fixture {
        open_cluster().edit_group("cache", |group| {
            group["Disconnect"] = disconnect.clone();
            group["ReschedulePolicy"]["Delay"] = delay.into();
        })
    }

    #[test]
    fn a_disconnected_allocation_waits_for_its_reschedule_block() {
        let lost = replacements().losing(&["worker-1"]).summaries(&RULE);
        let [never, slow] = &lost[..] else { panic!("{lost:?}") };
        assert!(never.contains("\"never\"") && never.ends_with("60 min"), "{never}");
        assert!(slow.contains("\"slow\"") && slow.ends_with("30 min"), "{slow}");
        replacements().draining("worker-1").silent(&RULE);
    }

    /// Edited: `cache` has a disconnect block, and another reschedule delay.
    #[test]
    fn the_shorter_of_the_two_waits_counts() {
        let lost = |disconnect, delay| with(disconnect, delay).losing(&["node-2"]);
        lost(json!({"LostAfter": 5 * MINUTE}), 30 * MINUTE).fires(&RULE, &["after 5 min"]);
        lost(json!({"LostAfter": MINUTE}), 30 * MINUTE).silent(&RULE);
        lost(json!(null), 30 * MINUTE).silent(&RULE);
        lost(json!({"StopOnClientAfter": 9 * MINUTE}), 0).fires(&RULE, &["after 9 min"]);
    }

    /// Edited in the same way.
    #[test]
    fn a_long_wait_makes_a_node_critical() {
        let names_node_2 = |delay| {
            let each = with(json!({"LostAfter": 60 * MINUTE}), delay).what_if(WhatIf::LoseEach);
            let faults = each.ask(|cluster| node_critical::RULE.run(cluster));
            faults.iter().any(|fault| fault.summary.contains("node-2"))
        };
        assert!(names_node_2(30 * MINUTE) && !names_node_2(MINUTE));
    }
}
