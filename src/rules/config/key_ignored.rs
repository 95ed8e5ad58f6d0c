use super::wording::{edit_for, named};
use crate::model::config::{KeyPath, Local, UnknownKey};
use crate::parse::agent::SyntaxError;
use crate::parse::agent::keys::Guess;
use crate::rules::prelude::*;
use crate::snapshot::host::Content;
use crate::text::location::Location;

pub const RULE: Rule = Rule {
    id: "config-key-ignored",
    title: "An agent ignores a key in its configuration",
    fault: "Nomad ignores a misspelled or misplaced key in `host_network`, `host_volume`, \
        `plugin`, `consul`, `vault` and a few other blocks. It ignores `servers`, `meta`, \
        `options` and `server_join` at the top level. It ignores a plugin whose name is \
        misspelled. It names a block without a label after the block's first key. It stops \
        reading a JSON file at a missing comma. A `host_network` whose only key is ignored \
        matches every address.",
    not_a_fault: "The keys of `meta`, `options` and a plugin's `config`, which the operator \
        chooses. A key that nclu does not know may belong to a newer version, unless it looks \
        like a misspelling of a known key. A key that only other releases have is a note.",
    fix: "Rename or move the key, and restart the agent.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(local))),
};

fn check(local: &Local) -> Vec<Fault> {
    let unknown_keys = local.config.unknown_keys.iter().filter(|unknown| match unknown.guess {
        _ if unknown.fatal => false,
        Guess::OtherRelease(_) => !local.release.is_assumed,
        Guess::Unknown => false,
        _ => true,
    });
    let unread = local.agent.loaded().filter_map(|file| match &file.content {
        Content::Parsed(document) => document.unread.as_ref(),
        _ => None,
    });
    let faults = unknown_keys.map(|unknown| ignored(local, unknown));
    let faults =
        faults.chain(local.config.unlabelled.iter().map(|(path, at)| unlabelled(local, path, at)));
    let faults = faults.chain(
        local.config.misnamed_plugins().map(|(label, meant, at)| misnamed(local, label, meant, at)),
    );
    faults.chain(unread.map(|error| partly_read(local, error))).collect()
}

fn ignored(local: &Local, unknown: &UnknownKey) -> Fault {
    let (place, config) = (unknown.place(), &local.config);
    let meant = unknown.meant();
    let is_open_network = matches!(unknown.block.parts()[..], ["client", "host_network", _])
        && ["cidr", "interface"]
            .iter()
            .all(|key| !config.settings.contains_key(&unknown.block.join(key)));
    let result = if is_open_network {
        ". Without cidr or interface, the host network matches every address"
    } else {
        ""
    };
    // If the correct key is also set, the ignored key does no harm.
    let is_redundant = meant.iter().all(|path| config.settings.contains_key(path));
    // One file often serves several releases, and a removed key is a harmless leftover.
    let is_of_other_release = matches!(unknown.guess, Guess::OtherRelease(_));
    let is_sure = local.surely_lacks(unknown) && !is_of_other_release;
    let severity = if is_redundant || !is_sure { Severity::Note } else { Severity::Warning };
    let fault = local
        .fault(
            severity,
            &unknown.at.file,
            unknown.block.join(&unknown.name),
            format!("{} ignores {} {place}", local.who(), unknown.name),
        )
        .cause(format!(
            "{} has no key {} {place}, and ignores the key without a warning{result}",
            local.release.name(),
            unknown.name
        ))
        .explains(local.lost(meant.iter().filter(|_| !is_redundant)));
    let (fault, edit) = unknown.add_evidence(fault, local.release);
    local.then_apply(fault, &edit, local.correct(unknown), false)
}

fn unlabelled(local: &Local, path: &KeyPath, at: &Location) -> Fault {
    let fault = local
        .fault(
            Severity::Warning,
            &at.file,
            path,
            format!("a block has no label, so Nomad reads it as {}", named(path)),
        )
        .merge(&at.file, format!("blocks in {} have no label", at.file))
        .at(at, "used as the label")
        .cause(
            "without a label, Nomad turns each key of the block into a separate block, named \
                after the key",
        );
    let edit = "add a name in double quotes before the block's opening brace";
    local.then_apply(fault, edit, Vec::new(), false)
}

fn misnamed(local: &Local, label: &str, meant: &str, at: &Location) -> Fault {
    let plugin = KeyPath::dotted("plugin");
    let fault = local
        .fault(
            Severity::Warning,
            &at.file,
            plugin.join(label),
            format!("{} has no plugin \"{label}\", and ignores its block", local.who()),
        )
        .at(at, format!("did you mean \"{meant}\"?"))
        .cause("Nomad ignores the plugin block of a plugin that it does not have")
        .explains(local.lost([&plugin.join(meant)]))
        .likely();
    let rename = local.edit(&[], at, Edit::replace(label, meant));
    local.then_apply(fault, &format!("rename the plugin to \"{meant}\""), vec![rename], false)
}

fn partly_read(local: &Local, SyntaxError { message, at }: &SyntaxError) -> Fault {
    let summary = format!("{} stops reading {} at line {}", local.who(), at.file, at.line);
    let fault = local
        .fault(Severity::Warning, &at.file, "rest", summary)
        .at(at, "the rest of the file is ignored")
        .cause(message);
    local.then_apply(fault, &edit_for(message, at), Vec::new(), false)
}

#[cfg(test)]
mod tests {
    use super::super::testing::healthy;
    use super::*;

    const FILE: &str = "/etc/nomad.d/zone.hcl";

    #[test]
    fn points_at_what_nomad_ignores() {
        for (text, mention) in [
            (r#"client { host_network "a" { cdir = "10.0.0.0/8" } }"#, "matches every address"),
            (r#"client { host_network { cidr = "10.0.0.0/8" } }"#, "host network \"cidr\""),
            (r#"plugin "raw-exec" { config { enabled = true } }"#, "did you mean \"raw_exec\""),
            (r#"meta { zone = "a" }"#, "belongs in client"),
            (r#"plugin "exec" { no_pivot_root = true }"#, "belongs in plugin.config"),
            ("{\"region\": \"a\"\n \"name\": \"b\"}", "at line 2"),
        ] {
            assert!(healthy().with_file(FILE, text).fires(&RULE, &[FILE, mention]).is_problem());
        }
    }

    #[test]
    fn a_misplaced_key_explains_the_setting_that_it_was_meant_for() {
        let fault = healthy().with_file(FILE, "meta { zone = \"a\" }").fires(&RULE, &[]);
        let [State::SettingMissing { key, .. }] = &fault.explains[..] else { panic!("{fault:?}") };
        assert_eq!(key, "client.meta.zone");
    }

    #[test]
    fn a_key_of_another_release_is_a_note() {
        let fault = healthy()
            .with_file(FILE, "client { template { use_client_consul_token = true } }")
            .fires(&RULE, &["added in 2.0.4"]);
        assert!(!fault.is_problem());
    }

    #[test]
    fn free_keys_and_those_of_a_newer_version_are_no_fault() {
        healthy()
            .with_file(FILE, "client { meta { cdir = 1 } }\nconsul { quantum_routing = true }")
            .silent(&RULE);
    }

    #[test]
    fn a_key_moves_with_its_value_in_the_syntax_of_its_file() {
        let pasted = |file, text| {
            let steps = healthy().with_file(file, text).fires(&RULE, &[]).fix.steps;
            steps[1].edit.as_ref().unwrap().text.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(pasted(FILE, r#"meta { zone = "a" }"#), r#"client { meta { zone = "a" } }"#);
        let json = pasted("/etc/nomad.d/zone.json", r#"{"meta": {"zone": "a"}}"#);
        assert_eq!(json, r#""client": { "meta": [ { "zone": "a" } ] }"#);
    }

    #[test]
    fn an_agent_with_invalid_files_is_restarted_only_once_they_are_valid() {
        let text = r#"client { gc_max_alocs = 1, host_network "a" { cdir = "10.0.0.0/8" } }"#;
        let fault = healthy().with_file(FILE, text).fires(&RULE, &["once its files are valid"]);
        assert!(fault.fix.steps.last().unwrap().loads.is_some());
    }
}
