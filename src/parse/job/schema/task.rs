//! The task block.

use super::Kind::*;
use super::Shape;
use super::service::SERVICE;
use super::shared::{
    AFFINITY, CONSTRAINT, CONSUL, IDENTITY, LOGS, RESOURCES, RESTART, SECRET, TASK_SCALING, VAULT,
    VOLUME_MOUNT,
};

pub static TASK: Shape = Shape::of(&[
    ("driver", "Driver", Text),
    ("user", "User", Text),
    ("lifecycle", "Lifecycle", Block(&LIFECYCLE)),
    ("config", "Config", FreeBlock),
    ("constraint", "Constraints", Blocks(&CONSTRAINT)),
    ("affinity", "Affinities", Blocks(&AFFINITY)),
    ("env", "Env", MapOrBlock),
    ("service", "Services", Blocks(&SERVICE)),
    ("resources", "Resources", Block(&RESOURCES)),
    ("restart", "RestartPolicy", Block(&RESTART)),
    ("meta", "Meta", MapOrBlock),
    ("kill_timeout", "KillTimeout", Duration),
    ("logs", "LogConfig", Block(&LOGS)),
    ("artifact", "Artifacts", Blocks(&ARTIFACT)),
    ("vault", "Vault", Block(&VAULT)),
    ("consul", "Consul", Block(&CONSUL)),
    ("template", "Templates", Blocks(&TEMPLATE)),
    ("dispatch_payload", "DispatchPayload", Block(&DISPATCH_PAYLOAD)),
    ("volume_mount", "VolumeMounts", Blocks(&VOLUME_MOUNT)),
    ("csi_plugin", "CSIPluginConfig", Block(&CSI_PLUGIN)),
    ("leader", "Leader", Bool),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("kill_signal", "KillSignal", Text),
    ("kind", "Kind", Text),
    ("scaling", "ScalingPolicies", Blocks(&TASK_SCALING)),
    ("secret", "Secrets", Blocks(&SECRET)),
    ("identity", "Identities", Blocks(&IDENTITY)),
    ("action", "Actions", Blocks(&ACTION)),
    ("schedule", "Schedule", Block(&SCHEDULE)),
])
.labelled("Name")
.added(&[
    ((1, 5, 0), "identity"),
    ((1, 7, 0), "action consul"),
    ((1, 8, 0), "schedule"),
    ((1, 11, 0), "secret"),
])
.without_nulls();

static LIFECYCLE: Shape =
    Shape::of(&[("hook", "Hook", Text), ("sidecar", "Sidecar", Bool)]).without_nulls();

static ARTIFACT: Shape = Shape::of(&[
    ("source", "GetterSource", Text),
    ("options", "GetterOptions", MapBlock),
    ("headers", "GetterHeaders", MapBlock),
    ("mode", "GetterMode", Text),
    ("insecure", "GetterInsecure", Bool),
    ("destination", "RelativeDest", Text),
    ("chown", "Chown", Bool),
])
.added(&[((1, 8, 0), "insecure"), ((1, 9, 2), "chown")]);

static TEMPLATE: Shape = Shape::of(&[
    ("source", "SourcePath", Text),
    ("destination", "DestPath", Text),
    ("data", "EmbeddedTmpl", Text),
    ("change_mode", "ChangeMode", Text),
    ("change_script", "ChangeScript", Block(&CHANGE_SCRIPT)),
    ("change_signal", "ChangeSignal", Text),
    ("once", "Once", Bool),
    ("splay", "Splay", Duration),
    ("perms", "Perms", Text),
    ("uid", "Uid", Integer),
    ("gid", "Gid", Integer),
    ("left_delimiter", "LeftDelim", Text),
    ("right_delimiter", "RightDelim", Text),
    ("env", "Envvars", Bool),
    ("vault_grace", "VaultGrace", Duration),
    ("wait", "Wait", Block(&WAIT)),
    ("error_on_missing_key", "ErrMissingKey", Bool),
])
.added(&[
    ((1, 3, 3), "uid gid"),
    ((1, 3, 4), "change_script"),
    ((1, 4, 3), "error_on_missing_key"),
    ((1, 10, 2), "once"),
]);

static CHANGE_SCRIPT: Shape = Shape::of(&[
    ("command", "Command", Text),
    ("args", "Args", Texts),
    ("timeout", "Timeout", Duration),
    ("fail_on_error", "FailOnError", Bool),
    ("run_on_first_render", "RunOnFirstRender", Bool),
])
.added(&[((2, 0, 5), "run_on_first_render")]);

static WAIT: Shape = Shape::of(&[("min", "Min", Duration), ("max", "Max", Duration)]);

static CSI_PLUGIN: Shape = Shape::of(&[
    ("id", "ID", Text),
    ("type", "Type", Text),
    ("mount_dir", "MountDir", Text),
    ("stage_publish_base_dir", "StagePublishBaseDir", Text),
    ("health_timeout", "HealthTimeout", Duration),
])
.added(&[((1, 3, 2), "health_timeout"), ((1, 3, 3), "stage_publish_base_dir")])
.without_nulls();

static DISPATCH_PAYLOAD: Shape = Shape::of(&[("file", "File", Text)]).without_nulls();

static ACTION: Shape = Shape::of(&[("command", "Command", Text), ("args", "Args", Texts)])
    .labelled("Name")
    .requiring("command");

static SCHEDULE: Shape = Shape::of(&[("cron", "Cron", Block(&SCHEDULE_CRON))]);

static SCHEDULE_CRON: Shape =
    Shape::of(&[("start", "Start", Text), ("end", "End", Text), ("timezone", "Timezone", Text)]);
