//! Whether `cap_drop` is why the kernel refuses something to a container's root user.

use super::diagnosis::TaskRun;
use crate::parse::error::{Error, ErrorKind::*};
use crate::rules::prelude::*;

/// The task is not known to run as another user than root, who would have no capabilities anyway.
pub fn check(run: &TaskRun, error: &Error) -> Option<Fault> {
    let (needed, act, is_certain): (&[&str], _, _) = match () {
        _ if error.is(BindFailed) && error.is(PermissionDenied) => {
            (&["net_bind_service"], "listen on a port below 1024", true)
        }
        // A directory's mode also stops root, but the image's user may be another one.
        _ if error.is(PermissionDenied) => (&["dac_override"], "use another user's files", false),
        _ if !error.is(NotPermitted) => return None,
        _ if error.is(ChownFailed) => (&["chown"], "change a file's owner", true),
        _ if error.is(SetUserFailed) => (&["setuid", "setgid"], "change its user", true),
        _ => (&["chown", "fowner", "setuid", "setgid"], "act as root", false),
    };
    let is_root = run.task.user.as_deref() != Some("") || run.local_image().is_some();
    let lists = |key, name: &str| {
        let mut names = run.task.config_list(key).into_iter().map(str::to_lowercase);
        names.any(|it| ["all", name].contains(&it.trim_start_matches("cap_")))
    };
    let dropped = needed.iter().filter(|name| lists("cap_drop", name) && !lists("cap_add", name));
    let dropped: Vec<_> = dropped.collect();
    let added = run.task.config_list("cap_add").into_iter().chain(dropped.iter().map(|it| **it));
    let edit = run.block().set("Config", json!({"cap_add": Vec::from_iter(added)}));
    let fault = run
        .fault(format!("may not {act}"), "Config/cap_drop")
        .cause(format!("cap_drop takes {} from the task", list(&dropped)))
        .fix_in_job(
            run.group,
            format!("add {dropped:?} to cap_add in the task's config block"),
            [edit],
        );
    (!dropped.is_empty())
        .then(|| if is_certain && is_root { fault.permanent() } else { fault.likely() })
}
