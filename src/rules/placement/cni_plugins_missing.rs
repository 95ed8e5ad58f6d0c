use crate::model::placement::{Dependency, Need};
use crate::model::settings::{AgentSettings, is_on_this_host};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::endpoints::local;
use crate::snapshot::nomad::Node;

pub const RULE: Rule = Rule {
    id: "cni-plugins-missing",
    title: "A job uses bridge networking, but no node has the CNI plugins",
    fault: "Nomad adds constraints on the CNI plugins to every job that uses bridge networking. \
        The constraints fail if `cni_path` is wrong, if the plugins are not installed, or if the \
        plugins were installed after the agent started.",
    not_a_fault: "Nodes that run no jobs with bridge networking. Docker's own bridge \
        `network_mode`.",
    fix: "Install the reference CNI plugins in the client's `cni_path`, and restart the client.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

/// Where the plugins' own instructions, Debian and Fedora install them.
const USUAL_DIRECTORIES: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Dependency(Dependency::CniPlugins) = case.blame.need else { return Ok(None) };
    let node = case.example_node()?;
    let settings = AgentSettings::of_node(case.cluster, node);
    let directory = settings.text("client.cni_path");
    let has_some = node.attributes.keys().any(|key| key.starts_with("plugins.cni.version."));
    let found = if has_some { "an old or incomplete set of plugins" } else { "no plugins" };
    let searched = directory
        .map_or("its cni_path".to_owned(), |directory| format!("its cni_path ({directory})"));
    let change = |agent: &AgentSteps, node: &Node| match installed_in(case.cluster, node) {
        Some(found) if Some(found) != directory => Some(agent.set("client.cni_path", found)),
        // The plugins were installed after the client started.
        Some(_) if !has_some => None,
        _ => {
            let target = directory.unwrap_or("client.cni_path");
            let text = format!("install the current reference CNI plugins in {target}");
            Some(Step::by_hand(Risk::Safe, text).on(agent.place.clone()))
        }
    };
    let fault = case
        .fault(format!(
            "{} needs the CNI plugins, which are missing on {}",
            case.group,
            case.node_names()
        ))
        .merge((), "jobs {names} need the CNI plugins, which are missing on their nodes")
        .same_cause((directory, has_some))
        .cause(format!(
            "bridge networking needs the CNI plugins. When {} started, it found {found} in \
             {searched}",
            node.name
        ))
        .set_by(&settings, ["client.cni_path"])
        .in_job_file(case.group.job, format!("{}/Networks/0/Mode", case.group.path()))
        .fix(
            Risk::Safe,
            "install the plugins in cni_path, or set client.cni_path to the directory that has \
             the plugins. Then restart the client",
        )
        .steps(case.on_clients(change))
        .unless_excluded(case, "fingerprint", "plugins_cni")
        .caused_by(case.setting_missing("client.cni_path"));
    Ok(Some(fault))
}

/// nclu can look only on its own host.
fn installed_in(cluster: &Cluster, node: &Node) -> Option<&'static str> {
    let has_plugins = |directory: &&str| {
        let plugin = local::path(&format!("{directory}/bridge"));
        cluster.if_recorded(|| cluster.get(plugin)).is_ok_and(|it| it.exists == Some(true))
    };
    USUAL_DIRECTORIES.into_iter().filter(|_| is_on_this_host(cluster, &node.id)).find(has_plugins)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_directory_that_the_agent_searched() {
        Fixture::recorded("placement-ports-and-hosts-9")
            .fires(&RULE, &["pdf-render", "/usr/lib/cni/bin"]);
    }

    #[test]
    fn missing_plugins_that_no_job_needs_are_no_fault() {
        Fixture::recorded("placement-ports-and-hosts-9")
            .edit_group("pdf-render", |group| group["Constraints"] = serde_json::json!([]))
            .silent(&RULE);
    }
}
