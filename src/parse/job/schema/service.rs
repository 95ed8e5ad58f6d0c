//! The service block and its checks.

use super::Kind::*;
use super::Shape;
use super::connect::CONNECT;
use super::shared::IDENTITY;

pub static SERVICE: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("tags", "Tags", Texts),
    ("canary_tags", "CanaryTags", Texts),
    ("enable_tag_override", "EnableTagOverride", Bool),
    ("port", "PortLabel", Text),
    ("address_mode", "AddressMode", Text),
    ("address", "Address", Text),
    ("check", "Checks", Blocks(&CHECK)),
    ("check_restart", "CheckRestart", Block(&CHECK_RESTART)),
    ("connect", "Connect", Block(&CONNECT)),
    ("meta", "Meta", MapBlock),
    ("canary_meta", "CanaryMeta", MapBlock),
    ("tagged_addresses", "TaggedAddresses", MapBlock),
    ("task", "TaskName", Text),
    ("on_update", "OnUpdate", Text),
    ("identity", "Identity", Block(&IDENTITY)),
    ("weights", "Weights", Block(&WEIGHTS)),
    ("provider", "Provider", Text),
    ("cluster", "Cluster", Text),
    ("kind", "Kind", Text),
])
.added(&[
    ((1, 4, 0), "tagged_addresses"),
    ((1, 7, 0), "identity"),
    ((1, 7, 3), "cluster"),
    ((1, 9, 2), "weights"),
    ((1, 10, 3), "kind"),
])
.without_nulls();

static CHECK: Shape = Shape::of(&[
    ("name", "Name", Text),
    ("type", "Type", Text),
    ("command", "Command", Text),
    ("args", "Args", Texts),
    ("path", "Path", Text),
    ("protocol", "Protocol", Text),
    ("port", "PortLabel", Text),
    ("expose", "Expose", Bool),
    ("address_mode", "AddressMode", Text),
    ("advertise", "Advertise", Text),
    ("interval", "Interval", Duration),
    ("timeout", "Timeout", Duration),
    ("initial_status", "InitialStatus", Text),
    ("notes", "Notes", Text),
    ("tls_server_name", "TLSServerName", Text),
    ("tls_skip_verify", "TLSSkipVerify", Bool),
    ("header", "Header", ListsBlock),
    ("method", "Method", Text),
    ("check_restart", "CheckRestart", Block(&CHECK_RESTART)),
    ("grpc_service", "GRPCService", Text),
    ("grpc_use_tls", "GRPCUseTLS", Bool),
    ("task", "TaskName", Text),
    ("success_before_passing", "SuccessBeforePassing", Integer),
    ("failures_before_critical", "FailuresBeforeCritical", Integer),
    ("failures_before_warning", "FailuresBeforeWarning", Integer),
    ("body", "Body", Text),
    ("on_update", "OnUpdate", Text),
])
.added(&[
    ((1, 6, 0), "tls_server_name"),
    ((1, 7, 3), "failures_before_warning"),
    ((1, 8, 1), "notes"),
])
.without_nulls();

static CHECK_RESTART: Shape = Shape::of(&[
    ("limit", "Limit", Integer),
    ("grace", "Grace", Duration),
    ("ignore_warnings", "IgnoreWarnings", Bool),
])
.without_nulls();

static WEIGHTS: Shape =
    Shape::of(&[("passing", "Passing", Integer), ("warning", "Warning", Integer)]).without_nulls();
