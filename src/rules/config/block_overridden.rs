use itertools::Itertools;

use super::steps::has_secret;
use super::wording::named;
use crate::model::config::{KeyPath, Local, Loss, Lost, Setting};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "config-block-overridden",
    title: "One configuration file undoes a setting of another file",
    fault: "Nomad merges most blocks key by key. But a later `host_network`, `host_volume`, \
        `default_scheduler_config` or plugin `config` replaces the whole earlier block, so the \
        keys that the later block omits are lost. For most boolean settings, a later `false` \
        cannot override `true`. A `ui` block that omits `enabled` turns the UI off. In Consul, a \
        later service replaces an earlier service with the same ID.",
    not_a_fault: "A later block that repeats every key of the earlier block. A value that is \
        overridden on purpose. A host network that a later file redefines is only a note, unless \
        a job is waiting for that network.",
    fix: "Keep each of these blocks and boolean settings in one file, and restart the agent.",
    check: |cluster| super::each_agent(cluster, |local| Ok(check(local))),
};

fn check(local: &Local) -> Vec<Fault> {
    // An unreadable file may set the lost keys again.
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
    let settings = local.config.settings.iter();
    let redefined = settings.filter_map(|(path, setting)| redefined_network(local, path, setting));
    faults.chain(redefined).collect()
}

fn replaced(local: &Local, block: &KeyPath, losses: &[(&KeyPath, &Loss)]) -> Fault {
    let (by, name) = (&losses[0].1.by, named(block));
    let inner = |path: &KeyPath| path.0[block.0.len()..].to_vec();
    let keys = list(losses.iter().map(|(path, loss)| match has_secret(&loss.value) {
        true => inner(path).join("."),
        false => format!("{} = {}", inner(path).join("."), loss.value),
    }));
    let mut fault = local
        .fault(
            Severity::Warning,
            &by.file,
            block,
            format!("{} replaces {name}, and {keys} is lost", by.file),
        )
        .at(by, "replaces the whole earlier block")
        .cause(format!(
            "{} does not merge this block key by key. The block that is read last wins",
            local.agent.product
        ))
        .explains(local.lost(losses.iter().map(|(path, _)| *path)));
    for at in losses.iter().filter_map(|(_, loss)| loss.written.as_ref()) {
        fault = fault.at(at, "lost");
    }
    let reloads = local.config.under(block).any(|(_, setting)| setting.key.reloads);
    let repeats = losses.iter().map(|(path, loss)| {
        let from = loss.written.as_ref().unwrap_or(by);
        local.copy((&block.0, by), &inner(path), (&loss.value, from))
    });
    let edit = format!("repeat {keys} in {by}, or keep one block with all the keys");
    local.then_apply(fault, &edit, repeats.collect(), reloads)
}

/// Reports nothing if a flag is involved, because flags are meant to override the files.
fn cannot_undo(local: &Local, path: &KeyPath, loss: &Loss) -> Option<Fault> {
    let at = loss.written.as_ref().filter(|at| at.line > 0 && loss.by.line > 0)?;
    let fault = local
        .fault(
            Severity::Warning,
            &at.file,
            path,
            format!("{path} stays true, although {} sets it to false", at.file),
        )
        .at(at, "has no effect")
        .at(&loss.by, "wins")
        .cause(
            "Nomad treats false as \"not set\" for this setting, so a later file cannot turn the \
                setting off",
        );
    let edit = format!("remove {path} from {}", loss.by);
    Some(local.then_apply(fault, &edit, vec![local.remove(path, &loss.by)], false))
}

fn left_out(local: &Local, path: &KeyPath, loss: &Loss) -> Fault {
    let severity = if loss.written.is_some() { Severity::Warning } else { Severity::Note };
    let fault = local
        .fault(
            severity,
            &loss.by.file,
            path,
            format!("{} turns {path} off, because its block omits the setting", loss.by.file),
        )
        .at(&loss.by, format!("does not set {path}"))
        .with(loss.written.as_ref(), |fault, at| fault.at(at, "lost"))
        .cause(
            "Nomad takes this setting from the last block of this type, even if that block omits \
                the setting",
        )
        .likely();
    let (block, key) = path.0.split_at(path.0.len() - 1);
    let set = local.copy((block, &loss.by), key, (&loss.value, &loss.by));
    let edit = format!("set {} = true in the block at {}", key.concat(), loss.by);
    local.then_apply(fault, &edit, vec![set], false)
}

fn redefined_network(local: &Local, path: &KeyPath, setting: &Setting) -> Option<Fault> {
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
        .cause(
            "if two host networks have the same name, Nomad uses the definition that it reads last",
        )
        .explains(local.lost([path]));
    Some(local.then_apply(
        fault,
        &format!("remove the wrong definition, at {at} or at {}", setting.at),
        Vec::new(),
        false,
    ))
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
        let fault =
            later("denied_host_uids = 1").fires(&RULE, &[FILE, "raw_exec", "enabled = true"]);
        let [State::SettingMissing { key, .. }] = &fault.explains[..] else { panic!("{fault:?}") };
        assert_eq!(key, "plugin.raw_exec");
        for keeps_it in ["denied_host_uids = 1, enabled = true", "enabled = false", ""] {
            later(keeps_it).silent(&RULE);
        }
    }

    #[test]
    fn false_overrides_true_only_for_some_settings() {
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
        let fix = later("").fires(&RULE, &["service \"backup\"", "port = 873"]).fix;
        let pasted = fix.steps.iter().filter_map(|step| Some(&step.edit.as_ref()?.text)).join("\n");
        assert!(pasted.contains("token = \"<VALUE>\"") && !format!("{fix:?}").contains("***"));
        later("id = \"backup-2\"").silent(&RULE);
    }
}
