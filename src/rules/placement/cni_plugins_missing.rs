use crate::model::placement::{Dependency, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "cni-plugins-missing",
    title: "A bridge job has no node with the CNI plugins",
    fault: "Nomad adds constraints on the CNI plugins to every bridge job. They fail where \
        `cni_path` is wrong, the plugins are not installed, or they arrived after the agent \
        started.",
    not_a_fault: "Nodes that run no bridge jobs, and Docker's own bridge `network_mode`.",
    fix: "Install the reference CNI plugins in the client's `cni_path`, and restart the client.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let (Need::Dependency(Dependency::CniPlugins), Some((row, _))) =
        (case.blame.need, case.blame.nodes.first())
    else {
        return Ok(None);
    };
    let agent = case.cluster.client_agent(case.cluster.node(&row.id)?).ok();
    let folder = agent.map(|agent| &agent.config.client.cni_path);
    let place =
        folder.map_or("its cni_path".to_owned(), |folder| format!("its cni_path, {folder},"));
    let fault = case
        .fault(format!("{} needs the CNI plugins, which are missing on {}", case.group, case.node_names()))
        .merge((), "jobs {names} need the CNI plugins, which are missing on their nodes").same_cause(folder)
        .cause(format!("bridge networking needs them, and {} found none or old ones in {place} when it started", row.name))
        .with(folder, |fault, folder| fault.seen(nomad::agent(), format!("{} has cni_path {folder}", row.name)))
        .in_job_file(case.group.job, format!("{}/Networks/0/Mode", case.group.path()))
        .fix(Risk::RestartsClient, "install the plugins there or point client.cni_path at them, then restart the client")
        .caused_by(case.lost("client.cni_path"));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_folder_that_the_agent_looked_in() {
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
