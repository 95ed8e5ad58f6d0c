use crate::model::placement::Need;
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{Node, NodeNetworking};

pub const RULE: Rule = Rule {
    id: "network-mode-missing",
    title: "No suitable node supports a job's network mode",
    fault: "A node supports `bridge` only on Linux with the bridge kernel module. A node supports \
        `cni/NAME` only if it has a CNI configuration with that name.",
    not_a_fault: "The modes `none` and `host`.",
    fix: "Load the kernel module or add the CNI configuration. Then restart the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::NetworkMode(mode) = case.blame.need else { return Ok(None) };
    let node = case.example_node()?;
    let settings = AgentSettings::of_node(case.cluster, node);
    let other_kernel = node.attribute("kernel.name").filter(|kernel| *kernel != "linux");
    let offered = case.on_any_node(modes);
    let is_known = mode == "bridge" || offered.contains(&mode.as_str());
    let meant = misspelled(mode, offered.into_iter().chain(["bridge", "none"]));
    let meant = meant.filter(|_| !is_known);
    let (cause, fix, steps) = match (meant, mode.strip_prefix("cni/")) {
        (Some(meant), _) => (
            format!("the mode is misspelled in the job. The nearest mode is \"{meant}\""),
            "correct the mode, and run the job again",
            vec![],
        ),
        (_, Some(name)) => (
            format!(
                "no CNI configuration named \"{name}\" was in client.cni_config_dir when the \
                 agent started"
            ),
            "add the CNI configuration and restart the client, or correct the name in the job",
            saving_cni_config(case, name),
        ),
        _ if mode == "bridge" && other_kernel.is_some() => (
            format!("bridge mode needs Linux, but the node runs {}", list(other_kernel)),
            "use host networking, or add a Linux client",
            vec![],
        ),
        _ if mode == "bridge" => (
            "the agent did not find the bridge kernel module when it started".to_owned(),
            "load the bridge kernel module on the node, and restart the client",
            case.on_clients(|agent, _| {
                [Step::run(Risk::Safe, ["modprobe", "bridge"]).on(agent.place.clone())]
            }),
        ),
        _ => (
            "the agent found no network with this mode".to_owned(),
            "set mode to host, bridge, none or cni/NAME, and check the client's network_interface",
            vec![],
        ),
    };
    let (key, fingerprint) = match mode.as_str() {
        "bridge" => (None, "bridge"),
        _ if mode.starts_with("cni/") => (Some("client.cni_config_dir"), "cni"),
        _ => (Some("client.network_interface"), "network"),
    };
    let fault = case
        .fault(format!(
            "{} needs network mode {mode}, which is missing on {}",
            case.group,
            case.node_names()
        ))
        .merge(
            mode,
            format!("jobs {{names}} need network mode {mode}, which is missing on their nodes"),
        )
        .cause(cause)
        .in_job_file(case.group.job, format!("{}/Networks/0/Mode", case.group.path()))
        .underlining(mode, meant)
        .fix(Risk::Safe, fix)
        .steps(steps)
        .replacing_underlined(case.group.job)
        .set_by(&settings, key)
        .unless_excluded(case, "fingerprint", fingerprint)
        .caused_by(case.setting_missing("client.cni_config_dir"));
    Ok(Some(fault))
}

fn saving_cni_config(case: &UnmetNeed, name: &str) -> Vec<Step> {
    case.on_clients(|agent, node| {
        let settings = AgentSettings::of_node(case.cluster, node);
        let known = settings.text("client.cni_config_dir").filter(|it| !it.is_empty());
        let file =
            format!("{}/{}.conflist", known.unwrap_or("<DIRECTORY>"), name.replace('/', "-"));
        let meaning = format!("a CNI configuration list whose name is \"{name}\"");
        [Step::run(Risk::Safe, ["install", "-D", "-m", "644", "<CNI_FILE>", &file])
            .on(agent.place.clone())
            .blank("<CNI_FILE>", format!("a file with {meaning}"))
            .blank_if_used(
                "<DIRECTORY>",
                "the client's cni_config_dir, by default /opt/cni/config",
            )]
    })
}

fn modes(node: &Node) -> Vec<&str> {
    match &node.node_resources.networks {
        NodeNetworking::Modes(modes) => modes.iter().map(|it| it.mode.as_str()).collect(),
        NodeNetworking::Reserved { .. } => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn in_mode(mode: &str) -> Fixture {
        Fixture::recorded("placement-ports-and-hosts-9")
            .edit_group("pdf-render", |group| group["Networks"][0]["Mode"] = mode.into())
    }

    #[test]
    fn names_the_cni_configuration() {
        in_mode("cni/overlay").fires(&RULE, &["named \"overlay\""]);
    }

    #[test]
    fn no_network_needs_no_mode() {
        in_mode("none").silent(&RULE);
    }

    #[test]
    fn a_misspelled_mode_is_corrected_in_the_job() {
        in_mode("brige").fires(&RULE, &["nearest mode is \"bridge\"", "nomad job run"]);
    }
}
