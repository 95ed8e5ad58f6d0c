use crate::parse::job::Node;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-network-mode-unknown",
    title: "A job file asks for a network mode that does not exist",
    fault: "The servers accept any network mode, but a node offers only `host`, `bridge`, `none` \
        and `cni/NAME`. The group is never placed.",
    not_a_fault: "If nclu can read the cluster's nodes, `network-mode-missing` reports the mode.",
    fix: "Set `mode` to `host`, `bridge`, `none` or `cni/NAME`.",
    check: |cluster| {
        super::each_group(cluster, |group, written| {
            Vec::from_iter(check(group, written).filter(|_| cluster.nodes().is_err()))
        })
    },
};

const MODES: [&str; 3] = ["host", "bridge", "none"];

fn check(group: Group, written: &Node) -> Option<Fault> {
    let mode = written.blocks("Networks").next()?.get("Mode")?.as_text()?;
    if MODES.contains(&mode) || mode.starts_with("cni/") || mode.contains("${") {
        return None;
    }
    let summary = format!("{group} asks for network mode \"{mode}\", which does not exist");
    let fault = Fault::error(Subject::from(group).part("mode"), summary)
        .cause("no node offers the mode in the group's network block, so the group is never placed")
        .in_job_file(group.job, format!("{}/Networks/0/Mode", group.path()))
        .underlining(mode, nearest(mode, MODES))
        .fix(Risk::Safe, "set mode to host, bridge, none or cni/NAME")
        .replacing_underlined_or(group.job, "host, bridge, none or cni/NAME");
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, on_release, only};
    use super::*;

    fn job(mode: &str) -> String {
        in_group(&format!("network {{ mode = \"{mode}\" }}"))
    }

    #[test]
    fn a_misspelled_mode_is_found_without_a_cluster() {
        assert_eq!(only(&RULE, &job("brige")).0, 3);
        for mode in ["bridge", "cni/overlay", ""] {
            assert!(lint([&RULE], &job(mode)).is_empty(), "{mode}");
        }
        on_release("1.11.3", &job("brige")).silent(&RULE);
    }
}
