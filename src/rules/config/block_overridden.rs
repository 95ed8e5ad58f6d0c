use itertools::Itertools;

use super::wording::named;
use crate::model::config::{KeyPath, Local, Loss, Lost, Setting};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "config-block-overridden",
    title: "One file undoes what another sets",
    fault: "Most of Nomad's blocks merge key by key, but a later `host_network`, `host_volume`, \
        `default_scheduler_config` or plugin `config` replaces the earlier one whole, so that the keys it leaves \
        out are lost. A later `false` cannot undo `true` for most switches, and a `ui` block that omits `enabled` \
        turns the UI off. In Consul, a later service replaces an earlier one with the same ID.",
    not_a_fault: "A later block that repeats every key of the earlier one, and a value that is overridden on \
        purpose. A host network that a later file points elsewhere is a note unless a job waits for it.",
    fix: "Keep each such block or switch in one file, and restart the agent.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(local))),
};

fn check(local: &Local) -> Vec<Fault> {
    // A file that could not be read may set these again.
    if !local.is_complete() {
        return Vec::new();
    }
    let by_block = local.config.losses.iter().chunk_by(|(_, loss)| &loss.how);
    let faults = by_block.into_iter().flat_map(|(how, losses)| match how {
        Lost::Replaced(block) => vec![replaced(local, block, &losses.collect_vec())],
        Lost::CannotUndo => {
            losses.filter_map(|(path, loss)| cannot_undo(local, path, loss)).collect()
        }
        Lost::LeftOut => losses.map(|(path, loss)| left_out(local, path, loss)).collect(),
    });
    faults
        .chain(
            local
                .config
                .settings
                .iter()
                .filter_map(|(path, setting)| redirected(local, path, setting)),
        )
        .collect()
}

fn replaced(local: &Local, block: &KeyPath, losses: &[(&KeyPath, &Loss)]) -> Fault {
    let (by, name) = (&losses[0].1.by, named(block));
    let keys = list(
        losses
            .iter()
            .map(|(path, loss)| format!("{} = {}", path.0[block.0.len()..].join("."), loss.value)),
    );
    let mut fault = local
        .fault(
            Severity::Warning,
            &by.file,
            block,
            format!("{} replaces {name}, and {keys} is lost", by.file),
        )
        .at(by, "replaces the earlier block whole")
        .cause(format!(
            "{} does not merge this block key by key: the one that it reads last wins",
            local.agent.product
        ))
        .explains(local.lost(losses.iter().map(|(path, _)| *path)));
    for at in losses.iter().filter_map(|(_, loss)| loss.written.as_ref()) {
        fault = fault.at(at, "lost");
    }
    let reloads = local.config.under(block).any(|(_, setting)| setting.key.reloads);
    local.then_apply(
        fault,
        &format!("keep one block that holds all the keys, or repeat {keys} in {by}"),
        reloads,
    )
}

/// A flag is there to override the files.
fn cannot_undo(local: &Local, path: &KeyPath, loss: &Loss) -> Option<Fault> {
    let at = loss.written.as_ref().filter(|at| at.line > 0 && loss.by.line > 0)?;
    let fault = local
        .fault(
            Severity::Warning,
            &at.file,
            path,
            format!("{path} stays true, though {} sets it to false", at.file),
        )
        .at(at, "has no effect")
        .at(&loss.by, "wins")
        .cause(
            "for this switch Nomad takes false for \"not set\", so a later file cannot turn it off",
        );
    Some(local.then_apply(fault, &format!("remove it from {}", loss.by), false))
}

fn left_out(local: &Local, path: &KeyPath, loss: &Loss) -> Fault {
    let severity = if loss.written.is_some() { Severity::Warning } else { Severity::Note };
    let fault = local
        .fault(
            severity,
            &loss.by.file,
            path,
            format!("{} turns {path} off by leaving it out", loss.by.file),
        )
        .at(&loss.by, "does not repeat it")
        .with(loss.written.as_ref(), |fault, at| fault.at(at, "lost"))
        .cause("Nomad takes this switch from the last such block, even if that does not mention it")
        .likely();
    local.then_apply(fault, &format!("set {path} in that block"), false)
}

fn redirected(local: &Local, path: &KeyPath, setting: &Setting) -> Option<Fault> {
    let ["client", "host_network", name, key @ ("cidr" | "interface")] = path.parts()[..] else {
        return None;
    };
    let (before, at) = setting.earlier.last().filter(|(before, _)| *before != setting.value)?;
    let summary = format!(
        "{} replaces host network \"{name}\": its {key} is {}, not {before}",
        setting.at.file, setting.value
    );
    let fault = local
        .fault(Severity::Note, &setting.at.file, path, summary)
        .at(&setting.at, "wins")
        .at(at, "replaced")
        .cause("of two host networks with one name, Nomad uses the one that it reads last")
        .explains(local.lost([path]));
    Some(local.then_apply(fault, "remove the definition that is wrong", false))
}

#[cfg(test)]
mod tests {
    use super::super::testing::healthy;
    use super::*;

    const FILE: &str = "/etc/nomad.d/zone.hcl";

    #[test]
    fn a_later_plugin_config_loses_the_keys_that_it_leaves_out() {
        let later = |keys| {
            healthy().with_file(FILE, &format!("plugin \"raw_exec\" {{ config {{ {keys} }} }}"))
        };
        let fault = later("no_cgroups = true").fires(&RULE, &[FILE, "raw_exec", "enabled = true"]);
        assert!(
            matches!(&fault.explains[..], [State::SettingMissing { key, .. }] if key == "plugin.raw_exec")
        );
        for keeps_it in ["no_cgroups = true, enabled = true", "enabled = false", ""] {
            later(keeps_it).silent(&RULE);
        }
    }

    #[test]
    fn false_undoes_true_only_for_some_switches() {
        healthy()
            .with_file(FILE, "server { enabled = false }")
            .fires(&RULE, &["server.enabled stays true"]);
        healthy().with_file(FILE, "client { no_host_uuid = false }").silent(&RULE);
        healthy().with_file("/etc/consul.d/z.hcl", "connect { enabled = false }").silent(&RULE);
    }

    #[test]
    fn a_ui_block_must_repeat_enabled() {
        healthy()
            .with_file(FILE, "ui { label { text = \"a\" } }")
            .fires(&RULE, &["turns ui.enabled off"]);
        healthy().with_file(FILE, "ui { enabled = false }").silent(&RULE);
    }

    #[test]
    fn a_redefined_network_is_a_note_that_explains_its_absence() {
        let text =
            r#"client { host_network "private" { cidr = "10.9.0.0/24", reserved_ports = "22" } }"#;
        let fault = healthy().with_file(FILE, text).fires(&RULE, &["10.9.0.0/24", "10.0.0.0/24"]);
        assert!(!fault.is_problem() && !fault.explains.is_empty());
    }

    #[test]
    fn a_consul_service_replaces_only_one_with_its_id() {
        let later = |keys| {
            healthy().with_file(
                "/etc/consul.d/z.hcl",
                &format!("service {{ name = \"backup\" {keys} }}"),
            )
        };
        later("").fires(&RULE, &["service \"backup\"", "port = 873"]);
        later("id = \"backup-2\"").silent(&RULE);
    }
}
