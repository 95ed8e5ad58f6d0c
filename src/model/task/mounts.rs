//! The directories of the node that a task sees, and where the task sees them.

use std::path::Path;

use super::run::TaskRun;

pub struct Mount {
    /// The path on the node, or the name of a volume.
    pub source: String,
    pub destination: String,
    pub is_read_only: bool,
    /// The setting that makes the mount, as a path in the task.
    pub setting: &'static str,
}

impl TaskRun<'_> {
    /// The mount that holds a path of the task, and the rest of the path below that mount.
    pub fn mount_of<'p>(&self, path: &'p str) -> Option<(Mount, &'p Path)> {
        let holding = self.mounts().into_iter().filter_map(|mount| {
            let rest = Path::new(path).strip_prefix(&mount.destination).ok()?;
            mount.destination.starts_with('/').then_some((mount, rest))
        });
        let (mut mount, rest) = holding.max_by_key(|(mount, _)| mount.destination.len())?;
        // Only Docker knows the directory of a named volume.
        if !mount.source.starts_with('/')
            && let Some(container) =
                self.local_node().and_then(|it| it.container(self.alloc, self.task))
            && let Some(real) =
                container.mounts.iter().find(|it| it.destination == mount.destination)
        {
            mount.source.clone_from(&real.source);
        }
        Some((mount, rest))
    }

    pub fn mounts(&self) -> Vec<Mount> {
        let task = self.task;
        let volumes = task.config_list("volumes").into_iter().filter_map(|volume| {
            let mut fields = volume.split(':');
            Some(Mount {
                source: fields.next()?.into(),
                destination: fields.next()?.into(),
                is_read_only: fields.any(|options| options.split(',').any(|it| it == "ro")),
                setting: "Config/volumes",
            })
        });
        let blocks = [("mount", "Config/mount"), ("mounts", "Config/mounts")].into_iter();
        let blocks = blocks.flat_map(|(key, setting)| {
            task.config_blocks(key).iter().filter_map(move |block| {
                Some(Mount {
                    source: block["source"].as_str()?.into(),
                    destination: block["target"].as_str()?.into(),
                    is_read_only: block["readonly"] == true,
                    setting,
                })
            })
        });
        let of_group = task.volume_mounts.iter().flatten().filter_map(|mount| {
            let request = self.group.volumes.get(&mount.volume)?;
            let node = self.node().filter(|_| request.r#type == "host");
            let on_node = node.and_then(|node| node.host_volumes.get(&request.source));
            Some(Mount {
                source: on_node.map_or(&request.source, |volume| &volume.path).clone(),
                destination: mount.destination.clone(),
                is_read_only: mount.read_only
                    || request.read_only
                    || on_node.is_some_and(|volume| volume.read_only),
                setting: "VolumeMounts",
            })
        });
        volumes.chain(blocks).chain(of_group).collect()
    }
}
