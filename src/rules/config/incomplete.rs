use crate::model::config::{KeyPath, Local, Missing};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "config-incomplete",
    title: "An agent's configuration does not have a setting that the agent needs to start",
    fault: "No file sets `data_dir`. Or Nomad's files enable neither the server nor the client. Or \
        Consul's files have a setting that is only for servers, and do not set `server = true`. \
        `nomad config validate` and `consul validate` reject the same files.",
    not_a_fault: "A running agent that has the setting from a flag, and a development agent. nclu \
        cannot see the flags of an agent that is not installed yet. A single file with only a \
        plugin, a service or the like is a note.",
    fix: "Add the setting, or give nclu all of the agent's files. If a flag gives the setting, or \
        if you check only a part of the files on purpose, pass `--ignore config-incomplete`.",
    check: |cluster| {
        super::each_agent(cluster, |local| {
            let missing = local.missing_settings(cluster);
            Ok(missing.iter().map(|missing| fault(local, missing)).collect::<Vec<_>>())
        })
    },
};

fn fault(local: &Local, missing: &Missing) -> Fault {
    let Missing { key, need, setting, flags, at } = missing;
    let (product, paths) = (local.agent.product, list(&local.agent.paths));
    let file = local.agent.paths.last().map_or("", String::as_str);
    let files = list(local.agent.loaded().map(|file| &file.path));
    let fault = match is_plainly_a_part(local) {
        true => local.fault(Severity::Note, file, key, format!("{paths} has no {key} setting")),
        false => local.would_not_start(file, key, &paths),
    };
    let fault = match at.as_ref().filter(|at| at.line > 0) {
        Some(at) => fault.at(at, ""),
        None => fault.seen("this host", format!("the agent loads {files}")),
    };
    let agent = AgentSteps::of_local(local);
    let step = match *key {
        // Another directory than the one in use would lose the agent's state.
        "data_dir" if local.agent.process.is_some() => agent
            .set(key, "<DIRECTORY>")
            .blank("<DIRECTORY>", "the data directory that the running agent uses"),
        "data_dir" => agent.set(key, format!("/opt/{}", product.program())),
        "server" => agent.set(key, true),
        _ if local.config.under(&KeyPath::dotted("server")).next().is_some() => {
            agent.set("server.enabled", true)
        }
        _ => agent.set("client.enabled", true),
    };
    let in_use = (*key == "data_dir").then_some("data_dir to the directory in use");
    let fault = fault.step(step.on(local.place()));
    match local.agent.process {
        Some(_) => fault
            .cause(format!("{product} needs {need}, and no file or flag gives it"))
            .fix(Risk::Safe, format!("set {} before the next restart", in_use.unwrap_or(setting))),
        None => fault
            .cause(format!("{product} needs {need}, and no file gives it"))
            .fix(
                Risk::Safe,
                format!(
                    "set {setting}. If the agent has more files, give nclu all of them. If the \
                     agent is started with {flags}, pass --ignore {}",
                    RULE.id
                ),
            )
            .likely(),
    }
}

/// Whether the operator named only single files, and those say nothing about the agent itself.
fn is_plainly_a_part(local: &Local) -> bool {
    const OF_THE_AGENT: [&str; 7] = [
        "data_dir",
        "server.enabled",
        "client.enabled",
        "server",
        "datacenter",
        "bind_addr",
        "retry_join",
    ];
    let is_file = |path: &String| local.agent.loaded().any(|file| file.path == *path);
    local.agent.process.is_none()
        && local.agent.paths.iter().all(is_file)
        && OF_THE_AGENT.iter().all(|key| local.config.get(key).is_none())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{healthy, uninstalled};
    use super::*;
    use crate::snapshot::Product;

    #[test]
    fn a_data_dir_that_was_removed_stops_the_next_start() {
        healthy().silent(&RULE);
        healthy()
            .with_file("/etc/consul.d/z.hcl", "data_dir = \"\"")
            .fires(&RULE, &["would not start again", "needs a data_dir"]);
    }

    #[test]
    fn files_that_are_not_installed_need_a_role_and_a_data_dir() {
        let missing = |product, text| -> Vec<_> {
            let config = uninstalled(product, None, text);
            config.0.missing_settings(&config.1).iter().map(|missing| missing.key).collect()
        };
        assert_eq!(missing(Product::Nomad, "region = \"eu\""), ["data_dir", "enabled"]);
        assert!(missing(Product::Nomad, "data_dir = \"/a\" client { enabled = true }").is_empty());
        assert_eq!(missing(Product::Consul, "data_dir = \"/a\" bootstrap_expect = 3"), ["server"]);
        assert!(missing(Product::Consul, "data_dir = \"/a\" bootstrap_expect = 0").is_empty());
    }
}
