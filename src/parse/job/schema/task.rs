//! The task block.

use super::Kind::*;
use super::Shape;
use super::group::{CONSUL, NETWORK, RESTART, TASK_SCALING};
use super::job::{AFFINITY, CONSTRAINT};
use super::service::SERVICE;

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
.labelled("Name");

static LIFECYCLE: Shape =
    Shape::of(&[("hook", "Hook", Text), ("sidecar", "Sidecar", Bool)]).requiring("hook");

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
]);

static DEVICE: Shape = Shape::of(&[
    ("count", "Count", Integer),
    ("constraint", "Constraints", Blocks(&CONSTRAINT)),
    ("affinity", "Affinities", Blocks(&AFFINITY)),
])
.labelled("Name");

static NUMA: Shape = Shape::of(&[("affinity", "Affinity", Text), ("devices", "Devices", Texts)]);

pub static LOGS: Shape = Shape::of(&[
    ("max_files", "MaxFiles", Integer),
    ("max_file_size", "MaxFileSizeMB", Integer),
    ("enabled", "Enabled", Bool),
    ("disabled", "Disabled", Bool),
]);

static ARTIFACT: Shape = Shape::of(&[
    ("source", "GetterSource", Text),
    ("options", "GetterOptions", MapBlock),
    ("headers", "GetterHeaders", MapBlock),
    ("mode", "GetterMode", Text),
    ("insecure", "GetterInsecure", Bool),
    ("destination", "RelativeDest", Text),
    ("chown", "Chown", Bool),
]);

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
]);

static CHANGE_SCRIPT: Shape = Shape::of(&[
    ("command", "Command", Text),
    ("args", "Args", Texts),
    ("timeout", "Timeout", Duration),
    ("fail_on_error", "FailOnError", Bool),
]);

static WAIT: Shape = Shape::of(&[("min", "Min", Duration), ("max", "Max", Duration)]);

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
]);

pub static SECRET: Shape = Shape::of(&[
    ("provider", "Provider", Text),
    ("path", "Path", Text),
    ("config", "Config", FreeBlock),
    ("env", "Env", MapBlock),
])
.labelled("Name");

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
]);

pub static VOLUME_MOUNT: Shape = Shape::of(&[
    ("volume", "Volume", Text),
    ("destination", "Destination", Text),
    ("read_only", "ReadOnly", Bool),
    ("propagation_mode", "PropagationMode", Text),
    ("selinux_label", "SELinuxLabel", Text),
]);

static CSI_PLUGIN: Shape = Shape::of(&[
    ("id", "ID", Text),
    ("type", "Type", Text),
    ("mount_dir", "MountDir", Text),
    ("stage_publish_base_dir", "StagePublishBaseDir", Text),
    ("health_timeout", "HealthTimeout", Duration),
]);

static DISPATCH_PAYLOAD: Shape = Shape::of(&[("file", "File", Text)]);

static ACTION: Shape = Shape::of(&[("command", "Command", Text), ("args", "Args", Texts)])
    .labelled("Name")
    .requiring("command");

static SCHEDULE: Shape = Shape::of(&[("cron", "Cron", Block(&SCHEDULE_CRON))]);

static SCHEDULE_CRON: Shape =
    Shape::of(&[("start", "Start", Text), ("end", "End", Text), ("timezone", "Timezone", Text)]);
