//! The group block, with its network and volumes.

use super::Kind::*;
use super::Shape;
use super::job::{AFFINITY, CONSTRAINT, MIGRATE, RESCHEDULE, SPREAD, UPDATE};
use super::service::SERVICE;
use super::task::{SECRET, TASK, VAULT};

pub static GROUP: Shape = Shape::of(&[
    ("count", "Count", Integer),
    ("constraint", "Constraints", Blocks(&CONSTRAINT)),
    ("affinity", "Affinities", Blocks(&AFFINITY)),
    ("task", "Tasks", Blocks(&TASK)),
    ("spread", "Spreads", Blocks(&SPREAD)),
    ("volume", "Volumes", Keyed(&VOLUME)),
    ("restart", "RestartPolicy", Block(&RESTART)),
    ("disconnect", "Disconnect", Block(&DISCONNECT)),
    ("reschedule", "ReschedulePolicy", Block(&RESCHEDULE)),
    ("ephemeral_disk", "EphemeralDisk", Block(&EPHEMERAL_DISK)),
    ("update", "Update", Block(&UPDATE)),
    ("migrate", "Migrate", Block(&MIGRATE)),
    ("network", "Networks", Blocks(&NETWORK)),
    ("meta", "Meta", MapOrBlock),
    ("service", "Services", Blocks(&SERVICE)),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("stop_after_client_disconnect", "StopAfterClientDisconnect", Duration),
    ("max_client_disconnect", "MaxClientDisconnect", Duration),
    ("scaling", "Scaling", Block(&SCALING)),
    ("consul", "Consul", Block(&CONSUL)),
    ("prevent_reschedule_on_lost", "PreventRescheduleOnLost", Bool),
    ("vault", "Vault", Block(&VAULT)),
    ("secret", "Secrets", Blocks(&SECRET)),
])
.labelled("Name");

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
]);

static PORT: Shape = Shape::of(&[
    ("static", "Value", Integer),
    ("to", "To", Integer),
    ("host_network", "HostNetwork", Text),
    ("ignore_collision", "IgnoreCollision", Bool),
])
.labelled("Label");

static DNS: Shape = Shape::of(&[
    ("servers", "Servers", Texts),
    ("searches", "Searches", Texts),
    ("options", "Options", Texts),
]);

static CNI: Shape = Shape::of(&[("args", "Args", Map)]);

static VOLUME: Shape = Shape::of(&[
    ("type", "Type", Text),
    ("source", "Source", Text),
    ("read_only", "ReadOnly", Bool),
    ("sticky", "Sticky", Bool),
    ("access_mode", "AccessMode", Text),
    ("attachment_mode", "AttachmentMode", Text),
    ("mount_options", "MountOptions", Block(&MOUNT_OPTIONS)),
    ("per_alloc", "PerAlloc", Bool),
])
.labelled("Name");

static MOUNT_OPTIONS: Shape =
    Shape::of(&[("fs_type", "FSType", Text), ("mount_flags", "MountFlags", Texts)]);

pub static RESTART: Shape = Shape::of(&[
    ("interval", "Interval", Duration),
    ("attempts", "Attempts", Integer),
    ("delay", "Delay", Duration),
    ("mode", "Mode", Text),
    ("render_templates", "RenderTemplates", Bool),
]);

static DISCONNECT: Shape = Shape::of(&[
    ("lost_after", "LostAfter", Duration),
    ("stop_on_client_after", "StopOnClientAfter", Duration),
    ("replace", "Replace", Bool),
    ("reconcile", "Reconcile", Text),
]);

static EPHEMERAL_DISK: Shape = Shape::of(&[
    ("sticky", "Sticky", Bool),
    ("migrate", "Migrate", Bool),
    ("size", "SizeMB", Integer),
]);

static SCALING: Shape = Shape::of(&[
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
]);
