//! The task block.

use super::{Validator, inner, items, known, less};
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
        self.refuse_if(
            self.has("task-named-alloc") && task.text("Name") == "alloc",
            task,
            "a task cannot be named \"alloc\"",
            "rename the task. Nomad rejects this name from 1.11",
        );
        self.not_negative(task, "KillTimeout", "kill_timeout");
        self.not_negative(task, "ShutdownDelay", "shutdown_delay");
        self.placement(task);
        self.no_distinct_constraint(task, "a task");
        self.resources(task.nearest("Resources"));
        self.logs(task, group);
        let deadline = group.nearest("Update").number("ProgressDeadline").filter(|d| *d > 0.0);
        let exceeds_deadline = self.kind == "service"
            && self.has("kill-timeout-over-deadline")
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
        if let Some(lifecycle) = task.get("Lifecycle") {
            // Older releases drop a block without a hook.
            if self.has("lifecycle-without-hook") {
                self.needs(lifecycle, "a lifecycle block", "Hook", "hook");
            }
            self.one_of(lifecycle, "Hook", "hook", &["prestart", "poststart", "poststop"]);
        }
        self.credentials(task);
        self.distinct(task.blocks("Actions"), "Name", "the action name");
        task.blocks("Actions").for_each(|action| self.action(action));
        let payload = task.nearest("DispatchPayload");
        self.refuse_if(
            known(payload, "File").is_some_and(|file| leaves_allocation(&format!("local/{file}"))),
            payload.nearest("File"),
            "file is outside the allocation's directory",
            "write a path inside the task's local directory, such as \"input.json\"",
        );
        inner(task, "CSIPluginConfig").into_iter().for_each(|plugin| self.csi_plugin(plugin));
    }

    fn no_distinct_constraint(&mut self, owner: &Node, what: &str) {
        for constraint in owner.blocks("Constraints") {
            if let operator @ ("distinct_hosts" | "distinct_property") = constraint.text("Operand")
            {
                let message = format!("{what} cannot have {operator}");
                self.refuse(constraint, message, "move the constraint to the group");
            }
        }
    }

    fn action(&mut self, action: &Node) {
        self.needs(action, "an action", "Name", "name");
        self.needs(action, "an action", "Command", "command");
        self.not_longer(action, "Name", "the action's name", 128);
        self.refuse_if(
            action.text("Name").contains(|c: char| c.is_ascii_whitespace()),
            action,
            "an action's name cannot contain a space",
            "replace the spaces with dashes",
        );
    }

    fn csi_plugin(&mut self, plugin: &Node) {
        self.needs(plugin, "a CSI plugin", "ID", "id");
        self.needs(plugin, "a CSI plugin", "Type", "type");
        self.one_of(plugin, "Type", "type", &["node", "controller", "monolith"]);
        let directories = known(plugin, "StagePublishBaseDir").zip(known(plugin, "MountDir"));
        self.refuse_if(
            self.has("csi-directories")
                && directories.is_some_and(|(stage, top)| stage.starts_with(top)),
            plugin.nearest("MountDir"),
            "stage_publish_base_dir starts with mount_dir",
            "use two separate directories. The defaults are /local/csi and /csi",
        );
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
        // From 1.7.3, a memory_max of -1 means no limit.
        let is_limit = |max: f64| max != 0.0 && (max != -1.0 || self.release < (1, 7, 3));
        let max_too_low = resources.number("MemoryMaxMB").is_some_and(is_limit)
            && less(resources, "MemoryMaxMB", "MemoryMB");
        self.refuse_if(
            max_too_low,
            resources.nearest("MemoryMaxMB"),
            "memory_max is less than memory",
            "raise memory_max, or lower memory. The default for memory is 300",
        );
        self.within(
            resources,
            "SecretsMB",
            "secrets",
            0.0,
            resources.number("MemoryMB").unwrap_or(f64::INFINITY),
        );
        if self.has("negative-cores") {
            self.not_negative(resources, "Cores", "cores");
        }
        for device in resources.blocks("Devices") {
            self.needs(device, "a device", "Name", "name");
            self.not_negative(device, "Count", "count");
            self.conditions(device);
            self.no_distinct_constraint(device, "a device");
        }
        let Some(numa) = inner(resources, "NUMA") else { return };
        self.one_of(numa, "Affinity", "affinity", &["none", "prefer", "require"]);
        let is_requested =
            |name: &Node| resources.blocks("Devices").any(|it| it.get("Name") == Some(name));
        self.refuse_if(
            resources.is_known() && !items(numa, "Devices").iter().all(is_requested),
            numa.nearest("Devices"),
            "numa names a device that the task does not ask for",
            "add a device block with that name to resources",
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
        self.not_negative(template, "Splay", "splay");
        self.one_of(
            template,
            "ChangeMode",
            "change_mode",
            &["restart", "signal", "script", "noop"],
        );
        match template.text("ChangeMode") {
            "script" => match template.get("ChangeScript") {
                Some(script) => self.needs(script, "a change_script block", "Command", "command"),
                None => self.needs(template, "this change_mode", "ChangeScript", "change_script"),
            },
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
