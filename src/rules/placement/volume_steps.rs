//! The steps that make a dynamic host volume.

use serde_json::Value;

use crate::rules::prelude::*;
use crate::snapshot::nomad::{Node, VolumeRequest};
use crate::text::config_text;

const FILE: &str = "new-volume.hcl";
pub const READER: &str = "single-node-reader-only";

/// `verb` is `create` or `register`. `settings` has the volume's name, and where it comes from.
pub fn adding_volume(
    group: Group,
    request: &VolumeRequest,
    node: &Node,
    verb: &str,
    mut settings: Value,
) -> [Step; 2] {
    let or = |mode: &Option<String>, default: &str| {
        mode.clone().filter(|mode| !mode.is_empty()).unwrap_or(default.to_owned())
    };
    let access = if request.read_only { READER } else { "single-node-writer" };
    (settings["type"], settings["node_id"]) = ("host".into(), node.id.clone().into());
    settings["capability"] = json!({
        "access_mode": or(&request.access_mode, access),
        "attachment_mode": or(&request.attachment_mode, "file-system"),
    });
    let command = group.job_key().command(&["volume", verb], &[FILE]);
    [
        Step::edit(Edit::write(FILE, &config_text::hcl(&settings))),
        Step::run(Risk::Safe, command).to(format!("{verb} the volume on {}", node.name)),
    ]
}
