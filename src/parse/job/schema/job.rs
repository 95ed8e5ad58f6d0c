//! The job block, and what it shares with groups.

use super::Kind::*;
use super::Shape;
use super::group::GROUP;
use super::shared::{AFFINITY, CONSTRAINT, MIGRATE, RESCHEDULE, SECRET, SPREAD, UPDATE, VAULT};
use super::task::TASK;

/// `task`, `vault` and `secret` are not in the API's job. They are moved to groups and tasks.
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
    ("consul_token", "ConsulToken", Text),
    ("vault_token", "VaultToken", Text),
    ("task", "Tasks", Blocks(&TASK)),
    ("vault", "Vault", Block(&VAULT)),
    ("secret", "Secrets", Blocks(&SECRET)),
])
.added(&[((1, 6, 0), "node_pool"), ((1, 8, 0), "ui"), ((1, 11, 0), "secret")])
.removed(&[((1, 10, 0), "consul_token vault_token")]);

static PERIODIC: Shape = Shape::of(&[
    ("enabled", "Enabled", Bool),
    ("cron", "Spec", Text),
    ("crons", "Specs", Texts),
    ("prohibit_overlap", "ProhibitOverlap", Bool),
    ("time_zone", "TimeZone", Text),
])
.added(&[((1, 6, 2), "crons")]);

static PARAMETERIZED: Shape = Shape::of(&[
    ("payload", "Payload", Text),
    ("meta_required", "MetaRequired", Texts),
    ("meta_optional", "MetaOptional", Texts),
])
.without_nulls();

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
.labelled("Name")
.added(&[((1, 6, 0), "node_pool")]);

static UI: Shape =
    Shape::of(&[("description", "Description", Text), ("link", "Links", Blocks(&UI_LINK))])
        .without_nulls();

static UI_LINK: Shape =
    Shape::of(&[("label", "Label", Text), ("url", "URL", Text)]).without_nulls();
