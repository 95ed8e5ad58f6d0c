//! How a group is updated, migrated, restarted, rescheduled and replaced.

use super::{Validator, is_set, known, less};
use crate::model::job_file::defaults::SECOND;
use crate::parse::job::{Node, Value};

const NO_LIMIT: f64 = f64::INFINITY;

impl Validator<'_> {
    pub(super) fn migrate(&mut self, migrate: &Node) {
        if migrate.number("MaxParallel") != Some(0.0) || !migrate.text("HealthCheck").is_empty() {
            self.one_of(migrate, "HealthCheck", "health_check", &["checks", "task_states"]);
        }
        self.within(migrate, "MaxParallel", "max_parallel", 0.0, NO_LIMIT);
        self.not_negative(migrate, "MinHealthyTime", "min_healthy_time");
        self.refuse_if(
            less(migrate, "HealthyDeadline", "MinHealthyTime"),
            migrate,
            "min_healthy_time is longer than healthy_deadline",
            "raise healthy_deadline",
        );
    }

    /// The keys that the disconnect block replaces.
    pub(super) fn older_disconnect_keys(&mut self, group: &Node) {
        let (lost, stop) = ("MaxClientDisconnect", "StopAfterClientDisconnect");
        self.not_negative(group, lost, "max_client_disconnect");
        self.not_negative(group, stop, "stop_after_client_disconnect");
        if is_set(group, stop) {
            self.not_in(&["system", "sysbatch"], group, stop, "stop_after_client_disconnect");
            let what = "a group with stop_after_client_disconnect";
            self.forbids(group, what, lost, "max_client_disconnect");
        }
        if is_set(group.nearest("Disconnect"), "LostAfter") {
            self.forbids(group, "a group with lost_after", lost, "max_client_disconnect");
        }
    }

    pub(super) fn disconnect(&mut self, disconnect: &Node) {
        let choices = ["best_score", "longest_running", "keep_original", "keep_replacement"];
        self.one_of(disconnect, "Reconcile", "reconcile", &choices);
        let stop = "StopOnClientAfter";
        self.not_in(&["system", "sysbatch"], disconnect, stop, "stop_on_client_after");
        self.not_negative(disconnect, stop, "stop_on_client_after");
        self.not_negative(disconnect, "LostAfter", "lost_after");
        let waits = disconnect.number("LostAfter").is_some_and(|time| time != 0.0);
        self.refuse_if(
            waits && disconnect.number(stop).is_some(),
            disconnect.nearest(stop),
            "stop_on_client_after cannot be combined with lost_after",
            "remove either stop_on_client_after or lost_after",
        );
    }

    pub(super) fn update(&mut self, update: &Node) {
        self.refuse_if(
            update.number("Stagger").is_some_and(|stagger| stagger <= 0.0),
            update.nearest("Stagger"),
            "stagger must be more than 0",
            "set stagger to a duration such as \"30s\"",
        );
        self.within(update, "Canary", "canary", 0.0, NO_LIMIT);
        self.one_of(update, "HealthCheck", "health_check", &["checks", "task_states", "manual"]);
        self.within(update, "MaxParallel", "max_parallel", 0.0, NO_LIMIT);
        self.not_negative(update, "MinHealthyTime", "min_healthy_time");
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

    pub(super) fn restart(&mut self, policy: &Node) {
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
            policy.number("Attempts").zip(policy.number("Delay")).map(|(n, delay)| times(n, delay));
        let interval_too_short =
            needed.zip(policy.number("Interval")).is_some_and(|(needed, has)| needed > has);
        self.refuse_if(
            interval_too_short,
            policy,
            "attempts times delay does not fit into the restart interval",
            "raise interval, or lower attempts or delay. The default delay is 15s",
        );
    }

    pub(super) fn reschedule(&mut self, policy: &Node) {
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
}

/// Multiplies as Nomad does, in 64 bits that overflow.
fn times(count: f64, duration: f64) -> f64 {
    (count as i64).wrapping_mul(duration as i64) as f64
}

/// Whether a limited reschedule policy can make all its attempts within its interval.
fn attempts_fit(policy: &Node) -> Option<bool> {
    /// Nomad's own calculation overflows soon after this many doublings.
    const MAX_DOUBLINGS: i32 = 20;
    policy.get("Unlimited").filter(|unlimited| unlimited.value == Value::Bool(false))?;
    let (attempts, delay) = (policy.number("Attempts")?, policy.number("Delay")?);
    let interval = policy.number("Interval")?;
    let max = || policy.number("MaxDelay").filter(|max| *max >= delay && delay > 0.0);
    match known(policy, "DelayFunction")? {
        "constant" => Some(times(attempts, delay) <= interval),
        "exponential" => {
            let max = max()?;
            let delays = (0..MAX_DOUBLINGS.min(attempts as i32)).map(|n| delay * 2f64.powi(n));
            // Nomad adds up only the delays that reach max_delay.
            let needed = delays.fold(0.0, |sum, next| if next > max { sum + max } else { next });
            Some(needed < interval)
        }
        "fibonacci" => Some(fibonacci_interval(attempts, delay, max()?) <= interval),
        _ => None,
    }
}

/// The last delay, or else max_delay for each attempt from the first that would wait longer.
fn fibonacci_interval(attempts: f64, delay: f64, max: f64) -> f64 {
    let (mut previous, mut last) = (delay, delay);
    for made in 2..attempts as u64 {
        if previous + last > max {
            return times(attempts - made as f64, max);
        }
        (previous, last) = (last, previous + last);
    }
    last
}
