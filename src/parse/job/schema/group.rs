//! The group block, with its network and volumes.

use super::Kind::*;
use super::Shape;
use super::service::SERVICE;
use super::shared::{
    AFFINITY, CONSTRAINT, CONSUL, MIGRATE, NETWORK, RESCHEDULE, RESTART, SCALING, SECRET, SPREAD,
    UPDATE, VAULT,
};
use super::task::TASK;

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
    ("max_run_duration", "MaxRunDuration", Duration),
    ("vault", "Vault", Block(&VAULT)),
    ("secret", "Secrets", Blocks(&SECRET)),
])
.labelled("Name")
.added(&[
    ((1, 7, 2), "prevent_reschedule_on_lost"),
    ((1, 8, 0), "disconnect"),
    ((1, 11, 0), "secret"),
    ((2, 0, 3), "max_run_duration"),
]);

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
.labelled("Name")
.added(&[((1, 10, 0), "sticky")])
.without_nulls();

static MOUNT_OPTIONS: Shape =
    Shape::of(&[("fs_type", "FSType", Text), ("mount_flags", "MountFlags", Texts)]).without_nulls();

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
