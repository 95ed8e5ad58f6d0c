//! The blocks that a job file allows at more than one level.

use super::Kind::*;
use super::Shape;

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
    ("weight", "Weight", Number),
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

static SPREAD_TARGET: Shape =
    Shape::of(&[("percent", "Percent", Integer)]).labelled("Value").without_nulls();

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

pub static NETWORK: Shape = Shape::of(&[
    ("mode", "Mode", Text),
    ("device", "Device", Text),
    ("cidr", "CIDR", Text),
    ("ip", "IP", Text),
    ("dns", "DNS", Block(&DNS)),
    ("reserved_ports", "ReservedPorts", Blocks(&PORT)),
    ("port", "DynamicPorts", Blocks(&PORT)),
    ("hostname", "Hostname", Text),
    ("mbits", "MBits", Integer),
    ("cni", "CNI", Block(&CNI)),
])
.added(&[((1, 8, 2), "cni")]);

static PORT: Shape = Shape::of(&[
    ("static", "Value", Integer),
    ("to", "To", Integer),
    ("host_network", "HostNetwork", Text),
    ("ignore_collision", "IgnoreCollision", Bool),
])
.labelled("Label")
.added(&[((1, 9, 0), "ignore_collision")])
.without_nulls();

static DNS: Shape = Shape::of(&[
    ("servers", "Servers", Texts),
    ("searches", "Searches", Texts),
    ("options", "Options", Texts),
]);

static CNI: Shape = Shape::of(&[("args", "Args", Map)]);

pub static RESTART: Shape = Shape::of(&[
    ("interval", "Interval", Duration),
    ("attempts", "Attempts", Integer),
    ("delay", "Delay", Duration),
    ("mode", "Mode", Text),
    ("render_templates", "RenderTemplates", Bool),
])
.added(&[((1, 6, 2), "render_templates")]);

pub static SCALING: Shape = Shape::of(&[
    ("min", "Min", Integer),
    ("max", "Max", Integer),
    ("policy", "Policy", FreeBlock),
    ("enabled", "Enabled", Bool),
    ("type", "Type", Text),
]);

pub static TASK_SCALING: Shape = Shape::of(SCALING.fields).labelled("Resource");

pub static CONSUL: Shape = Shape::of(&[
    ("namespace", "Namespace", Text),
    ("cluster", "Cluster", Text),
    ("partition", "Partition", Text),
])
.added(&[((1, 7, 0), "cluster"), ((1, 7, 3), "partition")])
.without_nulls();

pub static RESOURCES: Shape = Shape::of(&[
    ("cpu", "CPU", Integer),
    ("cores", "Cores", Integer),
    ("memory", "MemoryMB", Integer),
    ("memory_max", "MemoryMaxMB", Integer),
    ("disk", "DiskMB", Integer),
    ("network", "Networks", Blocks(&NETWORK)),
    ("device", "Devices", Blocks(&DEVICE)),
    ("numa", "NUMA", Block(&NUMA)),
    ("secrets", "SecretsMB", Integer),
    ("iops", "IOPS", Integer),
])
.added(&[((1, 7, 0), "numa"), ((1, 8, 3), "secrets")]);

static DEVICE: Shape = Shape::of(&[
    ("count", "Count", Integer),
    ("constraint", "Constraints", Blocks(&CONSTRAINT)),
    ("affinity", "Affinities", Blocks(&AFFINITY)),
])
.labelled("Name");

static NUMA: Shape = Shape::of(&[("affinity", "Affinity", Text), ("devices", "Devices", Texts)])
    .added(&[((1, 9, 0), "devices")]);

pub static LOGS: Shape = Shape::of(&[
    ("max_files", "MaxFiles", Integer),
    ("max_file_size", "MaxFileSizeMB", Integer),
    ("enabled", "Enabled", Bool),
    ("disabled", "Disabled", Bool),
])
.added(&[((1, 5, 4), "enabled"), ((1, 5, 5), "disabled")]);

pub static VAULT: Shape = Shape::of(&[
    ("policies", "Policies", Texts),
    ("role", "Role", Text),
    ("namespace", "Namespace", Text),
    ("cluster", "Cluster", Text),
    ("env", "Env", Bool),
    ("disable_file", "DisableFile", Bool),
    ("change_mode", "ChangeMode", Text),
    ("change_signal", "ChangeSignal", Text),
    ("allow_token_expiration", "AllowTokenExpiration", Bool),
])
.added(&[
    ((1, 6, 0), "disable_file"),
    ((1, 7, 0), "cluster role"),
    ((1, 7, 3), "allow_token_expiration"),
]);

pub static SECRET: Shape = Shape::of(&[
    ("provider", "Provider", Text),
    ("path", "Path", Text),
    ("config", "Config", FreeBlock),
    ("env", "Env", MapBlock),
])
.labelled("Name")
.without_nulls();

pub static IDENTITY: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("aud", "Audience", Texts),
    ("change_mode", "ChangeMode", Text),
    ("change_signal", "ChangeSignal", Text),
    ("env", "Env", Bool),
    ("file", "File", Bool),
    ("filepath", "Filepath", Text),
    ("service_name", "ServiceName", Text),
    ("ttl", "TTL", Duration),
    ("extra_claims", "ExtraClaims", Texts),
])
.added(&[
    ((1, 7, 0), "name aud change_mode change_signal service_name ttl"),
    ((1, 9, 0), "filepath"),
    ((2, 0, 3), "extra_claims"),
])
.without_nulls();

pub static VOLUME_MOUNT: Shape = Shape::of(&[
    ("volume", "Volume", Text),
    ("destination", "Destination", Text),
    ("read_only", "ReadOnly", Bool),
    ("propagation_mode", "PropagationMode", Text),
    ("selinux_label", "SELinuxLabel", Text),
])
.added(&[((1, 8, 0), "selinux_label")]);
