//! The job block, and what it shares with groups.

use super::Kind::*;
use super::Shape;
use super::group::GROUP;
use super::task::{SECRET, TASK, VAULT};

/// `task`, `vault` and `secret` are not in the API's job: they are handed down to groups and tasks.
pub static JOB: Shape = Shape::of(&[
    ("region", "Region", Text),
    ("namespace", "Namespace", Text),
    ("id", "ID", Text),
    ("name", "Name", Text),
    ("type", "Type", Text),
    ("priority", "Priority", Integer),
    ("all_at_once", "AllAtOnce", Bool),
    ("datacenters", "Datacenters", Texts),
    ("node_pool", "NodePool", Text),
    ("constraint", "Constraints", Blocks(&CONSTRAINT)),
    ("affinity", "Affinities", Blocks(&AFFINITY)),
    ("group", "TaskGroups", Blocks(&GROUP)),
    ("update", "Update", Block(&UPDATE)),
    ("multiregion", "Multiregion", Block(&MULTIREGION)),
    ("spread", "Spreads", Blocks(&SPREAD)),
    ("periodic", "Periodic", Block(&PERIODIC)),
    ("parameterized", "ParameterizedJob", Block(&PARAMETERIZED)),
    ("reschedule", "Reschedule", Block(&RESCHEDULE)),
    ("migrate", "Migrate", Block(&MIGRATE)),
    ("meta", "Meta", MapOrBlock),
    ("ui", "UI", Block(&UI)),
    ("task", "Tasks", Blocks(&TASK)),
    ("vault", "Vault", Block(&VAULT)),
    ("secret", "Secrets", Blocks(&SECRET)),
]);

/// The keys in lower case are shorthands for an operator and its value.
pub static CONSTRAINT: Shape = Shape::of(&[
    ("attribute", "LTarget", Text),
    ("value", "RTarget", Text),
    ("operator", "Operand", Text),
    ("version", "version", Text),
    ("semver", "semver", Text),
    ("regexp", "regexp", Text),
    ("set_contains", "set_contains", Text),
    ("set_contains_all", "set_contains_all", Text),
    ("set_contains_any", "set_contains_any", Text),
    ("is_set", "is_set", Text),
    ("is_not_set", "is_not_set", Text),
    ("distinct_property", "distinct_property", Text),
    ("distinct_hosts", "distinct_hosts", Bool),
]);

pub static AFFINITY: Shape = Shape::of(&[
    ("attribute", "LTarget", Text),
    ("value", "RTarget", Text),
    ("operator", "Operand", Text),
    ("weight", "Weight", Integer),
    ("version", "version", Text),
    ("semver", "semver", Text),
    ("regexp", "regexp", Text),
    ("set_contains", "set_contains", Text),
    ("set_contains_all", "set_contains_all", Text),
    ("set_contains_any", "set_contains_any", Text),
]);

pub static SPREAD: Shape = Shape::of(&[
    ("attribute", "Attribute", Text),
    ("weight", "Weight", Integer),
    ("target", "SpreadTarget", Blocks(&SPREAD_TARGET)),
]);

static SPREAD_TARGET: Shape = Shape::of(&[("percent", "Percent", Integer)]).labelled("Value");

pub static UPDATE: Shape = Shape::of(&[
    ("stagger", "Stagger", Duration),
    ("max_parallel", "MaxParallel", Integer),
    ("health_check", "HealthCheck", Text),
    ("min_healthy_time", "MinHealthyTime", Duration),
    ("healthy_deadline", "HealthyDeadline", Duration),
    ("progress_deadline", "ProgressDeadline", Duration),
    ("canary", "Canary", Integer),
    ("auto_revert", "AutoRevert", Bool),
    ("auto_promote", "AutoPromote", Bool),
]);

pub static RESCHEDULE: Shape = Shape::of(&[
    ("attempts", "Attempts", Integer),
    ("interval", "Interval", Duration),
    ("delay", "Delay", Duration),
    ("delay_function", "DelayFunction", Text),
    ("max_delay", "MaxDelay", Duration),
    ("unlimited", "Unlimited", Bool),
]);

pub static MIGRATE: Shape = Shape::of(&[
    ("max_parallel", "MaxParallel", Integer),
    ("health_check", "HealthCheck", Text),
    ("min_healthy_time", "MinHealthyTime", Duration),
    ("healthy_deadline", "HealthyDeadline", Duration),
]);

static PERIODIC: Shape = Shape::of(&[
    ("enabled", "Enabled", Bool),
    ("cron", "Spec", Text),
    ("crons", "Specs", Texts),
    ("prohibit_overlap", "ProhibitOverlap", Bool),
    ("time_zone", "TimeZone", Text),
]);

static PARAMETERIZED: Shape = Shape::of(&[
    ("payload", "Payload", Text),
    ("meta_required", "MetaRequired", Texts),
    ("meta_optional", "MetaOptional", Texts),
]);

static MULTIREGION: Shape = Shape::of(&[
    ("strategy", "Strategy", Block(&REGION_STRATEGY)),
    ("region", "Regions", Blocks(&REGION)),
]);

static REGION_STRATEGY: Shape =
    Shape::of(&[("max_parallel", "MaxParallel", Integer), ("on_failure", "OnFailure", Text)]);

static REGION: Shape = Shape::of(&[
    ("count", "Count", Integer),
    ("datacenters", "Datacenters", Texts),
    ("node_pool", "NodePool", Text),
    ("meta", "Meta", MapBlock),
])
.labelled("Name");

static UI: Shape =
    Shape::of(&[("description", "Description", Text), ("link", "Links", Blocks(&UI_LINK))]);

static UI_LINK: Shape = Shape::of(&[("label", "Label", Text), ("url", "URL", Text)]);
