//! The group block.

use super::{Validator, inner};
use crate::parse::job::Node;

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
            if self.has("sysbatch-reschedule") { &["system", "sysbatch"] } else { &["system"] };
        self.not_in(never_rescheduled, group, "ReschedulePolicy", "reschedule");
        self.update(group.nearest("Update"));
        inner(group, "Migrate").into_iter().for_each(|migrate| self.migrate(migrate));
        self.disconnect(group.nearest("Disconnect"));
        if self.release < (1, 10, 0) {
            self.older_disconnect_keys(group);
        }
        self.restart(group.nearest("RestartPolicy"));
        self.reschedule(group.nearest("ReschedulePolicy"));
        self.within(group.nearest("EphemeralDisk"), "SizeMB", "size", 10.0, NO_LIMIT);
        if let Some(scaling) = group.get("Scaling").filter(|scaling| scaling.is_known()) {
            self.scaling(scaling, group);
        }
        self.not_negative(group, "ShutdownDelay", "shutdown_delay");
        self.not_in(&["service", "system"], group, "MaxRunDuration", "max_run_duration");
        self.refuse_if(
            group.number("MaxRunDuration").is_some_and(|duration| duration <= 0.0),
            group.nearest("MaxRunDuration"),
            "max_run_duration must be more than 0",
            "set max_run_duration to a duration such as \"1h\"",
        );
        self.networks(group);
        self.volumes(group);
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

    fn scaling(&mut self, scaling: &Node, group: &Node) {
        self.one_of(scaling, "Type", "type", &["horizontal"]);
        self.not_negative(scaling, "Min", "min");
        // In a multiregion job, a count of 0 stands for each region's own count.
        if !self.is_multiregion || group.number("Count") != Some(0.0) {
            let bound = |key, or| scaling.number(key).unwrap_or(or);
            let (min, max) = (bound("Min", 0.0), bound("Max", NO_LIMIT));
            self.within(group, "Count", "count, by the scaling block,", min, max);
        }
    }
}
