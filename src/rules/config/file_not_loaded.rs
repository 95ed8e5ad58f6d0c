use std::path::Path;

use super::wording::named;
use crate::model::config::{self, Config, Dialect, Identity, KeyPath, Local, choice};
use crate::rules::prelude::*;
use crate::snapshot::host::{ConfigFile, Content, PathsFrom, Skip};
use crate::text::location::Location;

pub const RULE: Rule = Rule {
    id: "config-file-not-loaded",
    title: "An agent does not load one of its configuration files",
    fault: "A file has settings for the agent that are in none of the loaded files, and the agent \
        skips the file without a warning. The file is in a subdirectory, or its name does not end \
        in `.hcl` or `.json`, or no flag names the file.",
    not_a_fault: "Certificates, job files, policies and files that another agent on the host \
        loads. A backup is only a note, unless a job is waiting for one of its settings. The same \
        applies to a file that contradicts the loaded files, because that file is probably an \
        alternative to them.",
    fix: "Move or rename the file, or add a flag that names the file. Then restart the agent.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(cluster, local))),
};

/// Words in the name of a file or directory that mark it as a backup or as disabled.
const INACTIVE_WORDS: &str = "archive archived back backup backups bak copy default defaults \
    disable disabled dist dpkg erb example examples inactive j2 new off old orig original prev \
    previous rej rpmnew rpmsave sample samples save saved swp template templates tmp tmpl tpl ucf \
    unused available";

fn check(cluster: &Cluster, local: &Local) -> Vec<Fault> {
    // If no process was found, the agent's flags are unknown.
    if local.agent.paths_from == PathsFrom::Convention {
        return Vec::new();
    }
    local
        .agent
        .files
        .iter()
        .filter_map(|file| check_file(cluster, local, file, file.skipped?))
        .collect()
}

fn check_file(cluster: &Cluster, local: &Local, file: &ConfigFile, why: Skip) -> Option<Fault> {
    let Content::Parsed(document) = &file.content else { return None };
    let (product, loaded) = (local.agent.product, &local.config);
    let own = config::read_alone(product, document);
    let mut new = additions(&own, loaded);
    // An unreadable file may have the same settings. In that case only the running agent can tell.
    new.retain(|(path, _)| {
        local.runs_with(cluster, &own, path).map_or(local.is_complete(), |has| !has)
    });
    let differs = |(path, setting): &(&KeyPath, &config::Setting)| {
        !setting.value.is_array()
            && loaded.settings.get(path).is_some_and(|other| other.value != setting.value)
    };
    let changed: Vec<_> =
        own.settings.iter().filter(differs).map(|(path, setting)| (path, &setting.at)).collect();
    let is_inactive = why == Skip::EditorFile || looks_inactive(local, &file.path);
    let missed: Vec<_> = new
        .iter()
        .chain(changed.iter().filter(|_| !is_inactive && local.is_complete()))
        .copied()
        .collect();
    let (first, at) = missed.first().filter(|_| !is_inactive || local.is_complete())?;

    let other_role = ["server", "server.enabled", "client.enabled"]
        .iter()
        .any(|key| own.is_on(key) && !loaded.is_on(key));
    let severity = if is_inactive || other_role || !changed.is_empty() {
        Severity::Note
    } else {
        Severity::Warning
    };
    let verb = if own.blocks.contains_key(first) { "defines" } else { "sets" };
    let more =
        if missed.len() > 1 { format!(" and {} more", missed.len() - 1) } else { String::new() };
    let summary =
        format!("{} never reads the file that {verb} {}{more}", local.who(), named(first));
    let fault = local
        .fault(severity, &file.path, product.program(), summary)
        .at(
            at,
            if new.is_empty() {
                "the loaded files set a different value"
            } else {
                "in none of the loaded files"
            },
        )
        .cause(cause(local, &file.path, why))
        .explains(
            local.lost(missed.iter().map(|(path, _)| *path).chain(new_settings(&own, loaded))),
        );
    let fault = match local.identity {
        Identity::ConnectedNomad(agent) => fault
            .seen(nomad::agent(), format!("the agent loaded only {}", list(&agent.config.files))),
        _ => fault.seen(
            "this host",
            format!("the agent loads only {}", list(local.agent.loaded().map(|file| &file.path))),
        ),
    };
    let reloads = own.settings.values().all(|setting| setting.key.reloads);
    Some(with_fix(local, fault, &file.path, why, reloads))
}

/// What `own` adds to `loaded`: whole blocks first, then the keys outside those blocks.
fn additions<'a>(own: &'a Config, loaded: &Config) -> Vec<(&'a KeyPath, &'a Location)> {
    let blocks = own.blocks.iter().filter(|(path, _)| !loaded.blocks.contains_key(path));
    let keys = own.settings.iter().filter(|(path, _)| !loaded.settings.contains_key(path));
    let mut found: Vec<(&KeyPath, _)> = Vec::new();
    for (path, at) in blocks.chain(keys.map(|(path, setting)| (path, &setting.at))) {
        if !found.iter().any(|(block, _)| path.is_in(block)) {
            found.push((path, at));
        }
    }
    found
}

fn new_settings<'a>(own: &'a Config, loaded: &Config) -> impl Iterator<Item = &'a KeyPath> {
    own.settings.keys().filter(|path| !loaded.settings.contains_key(path))
}

fn looks_inactive(local: &Local, path: &str) -> bool {
    let below = local
        .agent
        .paths
        .iter()
        .find_map(|folder| path.strip_prefix(folder.as_str()))
        .unwrap_or(choice::name(path));
    // Ansible and others append a date or a number.
    let is_dated = !choice::has_extension(path)
        && path.ends_with(|c: char| c.is_ascii_digit() || "~#".contains(c));
    is_dated
        || below
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| INACTIVE_WORDS.split(' ').any(|inactive| inactive == word))
}

fn cause(local: &Local, path: &str, why: Skip) -> String {
    let reason = why.reason(local.agent.product);
    let flags =
        local.agent.flags().iter().filter(|flag| choice::names_a_path(local.agent.product, flag));
    let flags: Vec<_> = flags.filter_map(|flag| Some((&flag.name, flag.value.as_ref()?))).collect();
    let relevant = flags
        .iter()
        .filter(|(_, value)| why == Skip::Outside || Path::new(path).starts_with(value));
    match relevant.map(|(name, value)| format!("-{name}={value}")).collect::<Vec<_>>() {
        flags if flags.is_empty() => reason,
        flags => format!("the agent runs with {}, and {reason}", flags.join(" ")),
    }
}

fn with_fix(local: &Local, fault: Fault, path: &str, why: Skip, reloads: bool) -> Fault {
    let (file, name) = (Path::new(path), choice::name(path));
    let folder = local
        .agent
        .paths
        .iter()
        .map(Path::new)
        .find(|folder| file.starts_with(folder) && file != *folder);
    let stem =
        name.trim_start_matches(".#").split('.').find(|part| !part.is_empty()).unwrap_or(name);
    let extension = if name.to_lowercase().contains(".json") { "json" } else { "hcl" };
    let (edit, target) = match (why, folder) {
        (Skip::Subfolder, Some(folder)) => {
            ("move the file out of the subdirectory", folder.join(name))
        }
        (Skip::Extension | Skip::EditorFile, Some(folder)) => {
            ("rename the file", folder.join(format!("{stem}.{extension}")))
        }
        (Skip::TargetExtension, _) => {
            let edit = "rename the link's target so that its name ends in .hcl or .json";
            return local.then_apply(fault, edit, Vec::new(), reloads);
        }
        (Skip::Extension, None) => {
            let edit = "rename the file so that its name ends in .hcl or .json, and update the \
                        agent's flags";
            return local.then_apply(fault, edit, Vec::new(), false);
        }
        _ => {
            let flag = Dialect::of(local.agent.product).file_flag;
            let edit = format!("add {flag}={path} to the agent's command line");
            return local.then_apply(fault, &edit, Vec::new(), false);
        }
    };
    if let Some(taken) = local.agent.files.iter().find(|other| Path::new(&other.path) == target) {
        let edit = format!("copy these settings into {}", taken.path);
        return local.then_apply(fault, &edit, Vec::new(), reloads);
    }
    let rename = Step::run(Risk::Safe, ["mv", path, &target.to_string_lossy()]).on(local.place());
    let rename = if local.is_in_container() { rename.to("run in the container") } else { rename };
    local.then_apply(fault, edit, vec![rename], reloads)
}

#[cfg(test)]
mod tests {
    use super::super::testing::healthy;
    use super::*;
    use crate::rules::testing::Fixture;

    const NETWORK: &str = r#"client { host_network "backup" { cidr = "10.9.0.0/24" } }"#;

    #[test]
    fn a_network_in_a_subfolder_explains_its_absence_from_the_node() {
        let fixture =
            healthy().with_skipped_file("/etc/nomad.d/more/net.hcl", Skip::Subfolder, NETWORK);
        let mv = "mv /etc/nomad.d/more/net.hcl /etc/nomad.d/net.hcl";
        let fault = fixture.fires(
            &RULE,
            &["host network \"backup\"", "-config=/etc/nomad.d", "subdirectories", mv],
        );
        let lost = fixture.ask(|cluster| {
            State::setting_missing(
                cluster.agent().unwrap().node_id().unwrap(),
                "client.host_network.backup",
            )
        });
        assert!(fault.is_problem() && fault.explains.contains(&lost));
    }

    #[test]
    fn the_fix_suits_the_reason_and_overwrites_nothing() {
        for (path, why, fix) in [
            ("/etc/nomad.d/net.conf", Skip::Extension, "/etc/nomad.d/net.hcl"),
            ("/etc/defaults/net.hcl", Skip::Outside, "add -config=/etc/defaults/net.hcl"),
            (
                "/etc/nomad.d/more/site.hcl",
                Skip::Subfolder,
                "copy these settings into /etc/nomad.d/site.hcl",
            ),
        ] {
            assert!(
                healthy().with_skipped_file(path, why, NETWORK).fires(&RULE, &[fix]).is_problem()
            );
        }
    }

    #[test]
    fn the_running_agent_decides_when_a_file_is_unreadable() {
        let skipped =
            |text| healthy().with_skipped_file("/etc/nomad.d/more/a.hcl", Skip::Subfolder, text);
        skipped(NETWORK).with_unreadable_file("/etc/nomad.d/site.hcl").fires(&RULE, &["backup"]);
        skipped("client { node_class = \"general\" }")
            .with_unreadable_file("/etc/nomad.d/client.hcl")
            .not_checked(&RULE);
        skipped("ports { serf = 4648 }").silent(&RULE);
    }

    #[test]
    fn the_lost_host_network_is_one_finding_before_and_after_the_file_is_moved() {
        for (stage, cause) in [(2, RULE.id), (3, "config-not-applied")] {
            let findings =
                Fixture::recorded(&format!("host-network-in-subfolder-{stage}")).findings();
            let problems = findings.iter().filter(|finding| finding.severity > Severity::Note);
            let shapes: Vec<_> =
                problems.map(|finding| (finding.rule, finding.effects[0].rule)).collect();
            assert_eq!(shapes, [(cause, "host-network-missing")]);
        }
    }

    #[test]
    fn backups_jobs_and_policies_are_no_fault() {
        healthy().silent(&RULE);
    }

    #[test]
    fn a_disabled_or_alternative_file_is_a_note() {
        for (path, why, text) in [
            ("/etc/nomad.d/net.hcl.disabled", Skip::Extension, NETWORK),
            ("/etc/nomad.d/net.hcl.4711.2026-01-02@10:00:00~", Skip::Extension, NETWORK),
            ("/etc/nomad.d/old/net.hcl", Skip::Subfolder, NETWORK),
            ("/etc/nomad.d/roles/gpu.hcl", Skip::Subfolder, "client { node_class = \"gpu\" }"),
        ] {
            assert!(
                !healthy().with_skipped_file(path, why, text).fires(&RULE, &[path]).is_problem()
            );
        }
    }

    #[test]
    fn through_a_forwarded_port_another_agents_files_are_left_alone() {
        for stage in ["config-elsewhere-3", "config-elsewhere-4"] {
            Fixture::recorded(stage).not_checked(&RULE);
        }
    }

    #[test]
    fn a_container_has_its_own_files() {
        Fixture::recorded("config-elsewhere-6")
            .fires(&RULE, &["\"inner\"", "inside the agent's container"]);
    }
}
