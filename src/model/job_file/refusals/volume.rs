//! A group's volumes, and their mounts in tasks.

use super::{Validator, is_off, known};
use crate::parse::job::Node;

const HOST_ACCESS_MODES: [&str; 4] = [
    "single-node-writer",
    "single-node-reader-only",
    "single-node-single-writer",
    "single-node-multi-writer",
];

impl Validator<'_> {
    pub(super) fn volumes(&mut self, group: &Node) {
        let volumes = || group.get("Volumes").into_iter().flat_map(Node::entries);
        // Nomad drops a mount without a volume.
        let mounts = group.blocks("Tasks").flat_map(|task| task.blocks("VolumeMounts"));
        let mounts = mounts.filter(|mount| mount.get("Volume").is_some());
        for (name, volume) in volumes() {
            // Nomad also drops a volume of any other type, and then rejects only its mounts.
            let is_mounted = mounts.clone().any(|mount| mount.text("Volume") == name);
            if is_mounted || matches!(volume.text("Type"), "host" | "csi") {
                self.volume(volume, group);
            }
        }
        let names: Vec<_> = volumes().map(|(name, _)| name.as_str()).collect();
        for mount in mounts {
            self.needs(mount, "a mount", "Destination", "destination");
            self.declared(mount, "Volume", "volume", &names);
            let modes = ["private", "host-to-task", "bidirectional"];
            self.one_of(mount, "PropagationMode", "propagation_mode", &modes);
            self.one_of(mount, "SELinuxLabel", "selinux_label", &["z", "Z"]);
        }
    }

    fn host_volume(&mut self, volume: &Node) {
        self.forbids(volume, "a host volume", "MountOptions", "mount_options");
        if self.release >= (1, 10, 0) {
            return self.one_of(volume, "AccessMode", "access_mode", &HOST_ACCESS_MODES);
        }
        let what = "before Nomad 1.10, a host volume";
        self.forbids(volume, what, "AccessMode", "access_mode");
        self.forbids(volume, what, "AttachmentMode", "attachment_mode");
        if self.release < (1, 5, 0) {
            self.forbids(volume, "before Nomad 1.5, a host volume", "PerAlloc", "per_alloc");
        }
    }

    fn volume(&mut self, volume: &Node, group: &Node) {
        self.needs(volume, "a volume", "Type", "type");
        self.needs(volume, "a volume", "Source", "source");
        self.one_of(volume, "Type", "type", &["host", "csi"]);
        if volume.flag("PerAlloc") {
            self.not_in(&["system", "sysbatch"], volume, "PerAlloc", "per_alloc");
            self.forbids(volume, "a volume with per_alloc", "Sticky", "sticky");
            let canaries = group.nearest("Update").number("Canary").is_some_and(|n| n > 0.0);
            self.refuse_if(
                canaries,
                volume.nearest("PerAlloc"),
                "per_alloc cannot be combined with canaries",
                "remove per_alloc, or remove canary from the update block",
            );
        }
        let mode = volume.text("AccessMode");
        self.refuse_if(
            matches!(mode, "single-node-reader-only" | "multi-node-reader-only")
                && is_off(volume, "ReadOnly"),
            volume.nearest("AccessMode"),
            "this access mode needs read_only",
            "add read_only = true",
        );
        match known(volume, "Type") {
            Some("host") => self.host_volume(volume),
            Some("csi") => self.csi_volume(volume, group),
            _ => {}
        }
    }

    fn csi_volume(&mut self, volume: &Node, group: &Node) {
        self.needs(volume, "a CSI volume", "AttachmentMode", "attachment_mode");
        self.needs(volume, "a CSI volume", "AccessMode", "access_mode");
        if volume.text("AttachmentMode") == "block-device" {
            self.forbids(volume, "a block device", "MountOptions", "mount_options");
        }
        let (mode, at) = (volume.text("AccessMode"), volume.nearest("AccessMode"));
        let exclusive = matches!(mode, "single-node-writer" | "single-node-reader-only")
            || mode == "multi-node-single-writer" && is_off(volume, "ReadOnly");
        let shared = group.number("Count").is_some_and(|n| n > 1.0) && is_off(volume, "PerAlloc");
        self.refuse_if(
            exclusive && shared,
            at,
            "this access mode allows one allocation, and count is higher",
            "set per_alloc = true and provide a volume for each allocation, or set count = 1",
        );
    }
}
