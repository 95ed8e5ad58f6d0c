//! The task block.

use super::{Validator, known, less};
use crate::parse::job::{Node, Value};

impl Validator<'_> {
    pub(super) fn task(&mut self, task: &Node, group: &Node) {
        self.needs(task, "a task", "Name", "name");
        self.needs(task, "a task", "Driver", "driver");
        let has_slash = task.text("Name").contains(['/', '\\']);
        self.refuse_if(
            has_slash,
            task,
            "a task's name cannot hold a slash",
            "replace the slashes with dashes",
        );
        self.placement(task);
        for constraint in task
            .blocks("Constraints")
            .filter(|c| matches!(c.text("Operand"), "distinct_hosts" | "distinct_property"))
        {
            self.refuse(
                constraint,
                format!("a task cannot have {}", constraint.text("Operand")),
                "move the constraint to the group",
            );
        }
        self.resources(task.nearest("Resources"));
        self.logs(task, group);
        let deadline = group.nearest("Update").number("ProgressDeadline").filter(|d| *d > 0.0);
        let exceeds_deadline = self.kind == "service"
            && task
                .number("KillTimeout")
                .zip(deadline)
                .is_some_and(|(kill, deadline)| kill > deadline);
        self.refuse_if(
            exceeds_deadline,
            task.nearest("KillTimeout"),
            "kill_timeout is longer than the group's progress_deadline",
            "raise progress_deadline in the update block",
        );
        self.distinct(task.blocks("Templates"), "DestPath", "the destination");
        task.blocks("Templates").for_each(|template| self.template(template));
        for artifact in task.blocks("Artifacts") {
            self.needs(artifact, "an artifact", "GetterSource", "source");
            self.one_of(artifact, "GetterMode", "mode", &["any", "file", "dir"]);
            self.destination(artifact, "RelativeDest");
            let options = artifact.nearest("GetterOptions");
            self.refuse_if(
                known(options, "checksum").is_some_and(is_invalid_checksum),
                options.nearest("checksum"),
                "the artifact's checksum is not valid",
                "write md5, sha1, sha256 or sha512, then a colon, then the whole checksum in hex",
            );
        }
        let volumes = group.get("Volumes").into_iter().flat_map(Node::entries);
        let volumes: Vec<_> = volumes.map(|(name, _)| name.as_str()).collect();
        for mount in task.blocks("VolumeMounts") {
            self.needs(mount, "a mount", "Volume", "volume");
            self.needs(mount, "a mount", "Destination", "destination");
            self.declared(mount, "Volume", "volume", &volumes);
        }
        if let Some(lifecycle) = task.get("Lifecycle") {
            self.one_of(lifecycle, "Hook", "hook", &["prestart", "poststart", "poststop"]);
        }
        if let Some(vault) = task.get("Vault") {
            self.one_of(vault, "ChangeMode", "change_mode", &["restart", "signal", "noop"]);
        }
        if let Some(plugin) = task.get("CSIPluginConfig") {
            self.needs(plugin, "a CSI plugin", "ID", "id");
            self.needs(plugin, "a CSI plugin", "Type", "type");
            self.one_of(plugin, "Type", "type", &["node", "controller", "monolith"]);
        }
    }

    fn resources(&mut self, resources: &Node) {
        let asks = |key| resources.number(key).is_some_and(|amount| amount > 0.0);
        self.refuse_if(
            asks("CPU") && asks("Cores"),
            resources.nearest("Cores"),
            "a task asks for cpu or cores, not both",
            "remove either cpu or cores",
        );
        if resources.get("Cores").is_none_or(|cores| cores.value == Value::Number(0.0)) {
            self.within(resources, "CPU", "cpu", 1.0, f64::INFINITY);
        }
        self.within(resources, "MemoryMB", "memory", 10.0, f64::INFINITY);
        let max_too_low = asks("MemoryMaxMB") && less(resources, "MemoryMaxMB", "MemoryMB");
        self.refuse_if(
            max_too_low,
            resources.nearest("MemoryMaxMB"),
            "memory_max is less than memory",
            "raise memory_max, or lower memory. The default for memory is 300",
        );
    }

    fn logs(&mut self, task: &Node, group: &Node) {
        let logs = task.nearest("LogConfig");
        self.within(logs, "MaxFiles", "max_files", 1.0, f64::INFINITY);
        self.within(logs, "MaxFileSizeMB", "max_file_size", 1.0, f64::INFINITY);
        let kept =
            logs.number("MaxFiles").zip(logs.number("MaxFileSizeMB")).map(|(n, size)| n * size);
        if let Some((kept, disk)) = kept.zip(group.nearest("EphemeralDisk").number("SizeMB"))
            && kept >= disk
        {
            let message = format!(
                "the task keeps {kept} MB of logs, which must be less than the group's disk of \
                    {disk} MB"
            );
            self.refuse(
                logs,
                message,
                "raise size in ephemeral_disk, or lower max_files or max_file_size in logs",
            );
        }
    }

    fn destination(&mut self, block: &Node, field: &str) {
        self.refuse_if(
            known(block, field).is_some_and(leaves_allocation),
            block.nearest(field),
            "destination is outside the allocation's directory",
            "write a path inside the task's directory, such as \"local/file\"",
        );
    }

    fn template(&mut self, template: &Node) {
        self.destination(template, "DestPath");
        self.refuse_if(
            less(template.nearest("Wait"), "Max", "Min"),
            template.nearest("Wait"),
            "min is longer than max in a wait block",
            "raise max, or lower min",
        );
        if template.get("SourcePath").is_none() {
            self.needs(template, "a template without a source", "EmbeddedTmpl", "data");
        }
        self.needs(template, "a template", "DestPath", "destination");
        self.one_of(
            template,
            "ChangeMode",
            "change_mode",
            &["restart", "signal", "script", "noop"],
        );
        match template.text("ChangeMode") {
            "script" => self.needs(template, "this change_mode", "ChangeScript", "change_script"),
            "signal" if template.flag("Envvars") => self.refuse(
                template.nearest("ChangeMode"),
                "a signal cannot change the environment of a running task",
                "use change_mode = \"restart\" with env = true",
            ),
            "signal" if known(template, "ChangeSignal") == Some("") => self.refuse(
                template.nearest("ChangeSignal"),
                "change_signal is empty",
                "write a signal such as \"SIGHUP\"",
            ),
            _ => {}
        }
        let is_invalid = known(template, "Perms")
            .is_some_and(|perms| !u16::from_str_radix(perms, 8).is_ok_and(|mode| mode <= 0o7777));
        self.refuse_if(
            is_invalid,
            template.nearest("Perms"),
            "perms is not an octal file mode",
            "write an octal mode such as \"644\"",
        );
    }
}

/// A path starts in the task's directory, which is one level inside the allocation's directory.
fn leaves_allocation(path: &str) -> bool {
    let depth = path.split('/').try_fold(1_usize, |depth, step| match step {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    depth.is_none()
}

fn is_invalid_checksum(checksum: &str) -> bool {
    let (digits, length) = match checksum.trim().split_once(':') {
        // Only the client knows the value of a variable.
        _ if checksum.contains("${") => return false,
        Some(("md5", digits)) => (digits, 32),
        Some(("sha1", digits)) => (digits, 40),
        Some(("sha256", digits)) => (digits, 64),
        Some(("sha512", digits)) => (digits, 128),
        _ => return true,
    };
    digits.len() != length || !digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}
