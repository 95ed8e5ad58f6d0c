//! A cluster in which only a volume prevents a job from being placed.

use serde_json::Value;

use crate::rules::testing::Fixture;

/// Edited: the volume that job "books" waits for is schedulable, and `change` is then applied.
pub fn with_volume(change: impl Fn(&mut Value)) -> Fixture {
    let edit = |volume: &mut Value| {
        volume["Schedulable"] = true.into();
        change(volume);
    };
    Fixture::recorded("csi-controller-down-1")
        .edit_each("nomad /v1/volumes", edit)
        .edit("nomad /v1/volume/csi/", edit)
}
