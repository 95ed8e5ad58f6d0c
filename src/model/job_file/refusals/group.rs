//! The group block, with its policies, networks and volumes.

use std::collections::BTreeSet;

use super::{Validator, known, less};
use crate::model::job_file::defaults::SECOND;
use crate::parse::job::{Node, Value};

const NO_LIMIT: f64 = f64::INFINITY;

impl Validator<'_> {
    pub(super) fn group(&mut self, group: &Node) {
        self.needs(group, "a group", "Name", "name");
        self.needs(group, "a group", "Tasks", "task");
        self.within(group, "Count", "count", 0.0, NO_LIMIT);
        let count_above_one =
            self.kind == "system" && group.number("Count").is_some_and(|n| n > 1.0);
        self.refuse_if(
            count_above_one,
            group.nearest("Count"),
            "a system job runs once on each node, so count cannot exceed 1",
            "remove count",
        );
        self.placement(group);
        self.not_in(&["batch", "sysbatch"], group, "Update", "update");
        self.not_in(&["batch", "sysbatch", "system"], group, "Migrate", "migrate");
        let never_rescheduled: &[&str] =
            if self.release >= (1, 11, 0) { &["system", "sysbatch"] } else { &["system"] };
        self.not_in(never_rescheduled, group, "ReschedulePolicy", "reschedule");
        self.update(group.nearest("Update"));
        let migrate = group.nearest("Migrate");
        if let Some(migrate) = group.get("Migrate") {
            self.one_of(migrate, "HealthCheck", "health_check", &["checks", "task_states"]);
            self.within(migrate, "MaxParallel", "max_parallel", 0.0, NO_LIMIT);
        }
        self.disconnect(group.nearest("Disconnect"));
        let deadline_too_short = less(migrate, "HealthyDeadline", "MinHealthyTime");
        self.refuse_if(
            deadline_too_short,
            migrate,
            "min_healthy_time is longer than healthy_deadline",
            "raise healthy_deadline",
        );
        self.restart(group.nearest("RestartPolicy"));
        self.reschedule(group.nearest("ReschedulePolicy"));
        self.within(group.nearest("EphemeralDisk"), "SizeMB", "size", 10.0, NO_LIMIT);
        if let Some(scaling) = group.get("Scaling").filter(|scaling| scaling.is_known()) {
            let bound = |key, or| scaling.number(key).unwrap_or(or);
            self.within(
                group,
                "Count",
                "count, by the scaling block,",
                bound("Min", 0.0),
                bound("Max", NO_LIMIT),
            );
        }
        self.ports(group);
        for (_, volume) in group.get("Volumes").into_iter().flat_map(Node::entries) {
            self.volume(volume, group);
        }
        self.services(group);
        self.distinct(group.blocks("Tasks"), "Name", "the task name");
        for leader in group.blocks("Tasks").filter(|task| task.flag("Leader")).skip(1) {
            self.refuse(
                leader.nearest("Leader"),
                "a group has at most one leader",
                "remove leader from this task",
            );
        }
        group.blocks("Tasks").for_each(|task| self.task(task, group));
    }

    fn disconnect(&mut self, disconnect: &Node) {
        let choices = ["best_score", "longest_running", "keep_original", "keep_replacement"];
        self.one_of(disconnect, "Reconcile", "reconcile", &choices);
        let stop = "StopOnClientAfter";
        self.not_in(&["system", "sysbatch"], disconnect, stop, "stop_on_client_after");
        let waits = disconnect.number("LostAfter").is_some_and(|time| time != 0.0);
        self.refuse_if(
            waits && disconnect.number(stop).is_some(),
            disconnect.nearest(stop),
            "stop_on_client_after cannot be combined with lost_after",
            "remove either stop_on_client_after or lost_after",
        );
    }

    fn update(&mut self, update: &Node) {
        self.refuse_if(
            update.number("Stagger").is_some_and(|stagger| stagger <= 0.0),
            update.nearest("Stagger"),
            "stagger must be more than 0",
            "set stagger to a duration such as \"30s\"",
        );
        self.within(update, "Canary", "canary", 0.0, NO_LIMIT);
        self.one_of(update, "HealthCheck", "health_check", &["checks", "task_states", "manual"]);
        self.within(update, "MaxParallel", "max_parallel", 0.0, NO_LIMIT);
        let has_no_canary = update.flag("AutoPromote") && update.number("Canary") == Some(0.0);
        self.refuse_if(
            has_no_canary,
            update.nearest("AutoPromote"),
            "auto_promote needs a canary",
            "set canary to 1 or more",
        );
        let not_below = |a, b| update.number(a).zip(update.number(b)).is_some_and(|(a, b)| a >= b);
        self.refuse_if(
            not_below("MinHealthyTime", "HealthyDeadline"),
            update.nearest("MinHealthyTime"),
            "min_healthy_time must be less than healthy_deadline",
            "raise healthy_deadline. The default is 5m",
        );
        self.refuse_if(
            not_below("HealthyDeadline", "ProgressDeadline")
                && update.number("ProgressDeadline") != Some(0.0),
            update.nearest("HealthyDeadline"),
            "healthy_deadline must be less than progress_deadline",
            "raise progress_deadline. The default is 10m",
        );
    }

    fn restart(&mut self, policy: &Node) {
        self.one_of(policy, "Mode", "mode", &["fail", "delay"]);
        let delays_without_attempts =
            policy.number("Attempts") == Some(0.0) && policy.text("Mode") == "delay";
        self.refuse_if(
            delays_without_attempts,
            policy.nearest("Attempts"),
            "0 attempts need mode = \"fail\"",
            "set mode = \"fail\", or set attempts to 1 or more",
        );
        self.at_least_five_seconds(policy, "Interval", "interval");
        let needed =
            policy.number("Attempts").zip(policy.number("Delay")).map(|(n, delay)| n * delay);
        let interval_too_short =
            needed.zip(policy.number("Interval")).is_some_and(|(needed, has)| needed > has);
        self.refuse_if(
            interval_too_short,
            policy,
            "attempts times delay does not fit into the restart interval",
            "raise interval, or lower attempts or delay. The default delay is 15s",
        );
    }

    fn reschedule(&mut self, policy: &Node) {
        let limited = policy.number("Attempts").is_some_and(|attempts| attempts > 0.0);
        if !limited && !policy.flag("Unlimited") {
            return;
        }
        let both = limited && policy.flag("Unlimited");
        self.refuse_if(
            both,
            policy.nearest("Attempts"),
            "attempts cannot be combined with unlimited, which a service job has unless it is set",
            "add unlimited = false. In a service job, unlimited is true by default",
        );
        self.one_of(
            policy,
            "DelayFunction",
            "delay_function",
            &["constant", "exponential", "fibonacci"],
        );
        self.at_least_five_seconds(policy, "Delay", "delay");
        let growing = known(policy, "DelayFunction").is_some_and(|function| function != "constant");
        self.refuse_if(
            growing && less(policy, "MaxDelay", "Delay"),
            policy.nearest("MaxDelay"),
            "max_delay is less than delay",
            "raise max_delay",
        );
        let interval_too_short =
            limited && !both && policy.number("Interval").is_some_and(|i| i < 15.0 * SECOND);
        self.refuse_if(
            interval_too_short,
            policy.nearest("Interval"),
            "attempts need an interval of at least 15s",
            "set interval to 15s or more",
        );
        self.refuse_if(
            !interval_too_short && attempts_fit(policy) == Some(false),
            policy.nearest("Interval"),
            "the attempts and their delays do not fit into the reschedule interval",
            "raise interval, or lower attempts or delay",
        );
    }

    fn at_least_five_seconds(&mut self, policy: &Node, field: &str, key: &str) {
        if policy.number(field).is_some_and(|duration| duration < 5.0 * SECOND) {
            self.refuse(
                policy.nearest(field),
                format!("{key} is too short"),
                format!("set {key} to 5s or more"),
            );
        }
    }

    fn ports(&mut self, group: &Node) {
        let of_group = || group.blocks("Networks").flat_map(ports);
        let of_tasks =
            group.blocks("Tasks").flat_map(|task| task.nearest("Resources").blocks("Networks"));
        self.distinct(of_group(), "Label", "the port label");
        let mut taken = BTreeSet::new();
        for port in of_group().chain(of_tasks.flat_map(ports)) {
            self.within(port, "To", "to", -1.0, 65535.0);
            let number = port.number("Value").filter(|number| *number > 0.0);
            let Some((number, network)) = number.zip(known(port, "HostNetwork")) else { continue };
            self.within(port, "Value", "static", 1.0, 65535.0);
            if !taken.insert((number as u64, network)) && !port.flag("IgnoreCollision") {
                self.refuse(
                    port.nearest("Value"),
                    format!("static port {number} is reserved twice"),
                    "keep one port block for this number. One port covers both TCP and UDP",
                );
            }
        }
    }

    fn volume(&mut self, volume: &Node, group: &Node) {
        self.needs(volume, "a volume", "Type", "type");
        self.needs(volume, "a volume", "Source", "source");
        self.one_of(volume, "Type", "type", &["host", "csi"]);
        if volume.flag("PerAlloc") {
            self.not_in(&["system", "sysbatch"], volume, "PerAlloc", "per_alloc");
            let canaries = group.nearest("Update").number("Canary").is_some_and(|n| n > 0.0);
            self.refuse_if(
                canaries,
                volume.nearest("PerAlloc"),
                "per_alloc cannot be combined with canaries",
                "remove per_alloc, or remove canary from the update block",
            );
        }
        if volume.text("Type") != "csi" {
            return;
        }
        self.needs(volume, "a CSI volume", "AttachmentMode", "attachment_mode");
        self.needs(volume, "a CSI volume", "AccessMode", "access_mode");
        let is_off = |key| !volume.flag(key) && volume.get(key).is_none_or(Node::is_known);
        let (mode, at) = (volume.text("AccessMode"), volume.nearest("AccessMode"));
        self.refuse_if(
            mode.ends_with("-reader-only") && is_off("ReadOnly"),
            at,
            "this access mode needs read_only",
            "add read_only = true",
        );
        let exclusive = matches!(mode, "single-node-writer" | "single-node-reader-only")
            || mode == "multi-node-single-writer" && is_off("ReadOnly");
        let shared = group.number("Count").is_some_and(|n| n > 1.0) && is_off("PerAlloc");
        self.refuse_if(
            exclusive && shared,
            at,
            "this access mode allows one allocation, and count is higher",
            "set per_alloc = true and provide a volume for each allocation, or set count = 1",
        );
    }
}

/// Whether a limited reschedule policy can make all its attempts within its interval.
fn attempts_fit(policy: &Node) -> Option<bool> {
    /// Nomad's own calculation overflows soon after this many doublings.
    const MAX_DOUBLINGS: i32 = 20;
    policy.get("Unlimited").filter(|unlimited| unlimited.value == Value::Bool(false))?;
    let (attempts, delay) = (policy.number("Attempts")?, policy.number("Delay")?);
    let interval = policy.number("Interval")?;
    match known(policy, "DelayFunction")? {
        "constant" => Some(attempts * delay <= interval),
        "exponential" => {
            let max = policy.number("MaxDelay").filter(|max| *max >= delay)?;
            let delays = (0..MAX_DOUBLINGS.min(attempts as i32)).map(|n| delay * 2f64.powi(n));
            // Nomad adds up only the delays that reach max_delay.
            let needed = delays.fold(0.0, |sum, next| if next > max { sum + max } else { next });
            Some(needed < interval)
        }
        _ => None,
    }
}

pub(super) fn ports(network: &Node) -> impl Iterator<Item = &Node> {
    network.blocks("ReservedPorts").chain(network.blocks("DynamicPorts"))
}
