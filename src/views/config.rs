//! The tables of `nclu config`: an agent's files, its settings, and how the running agent differs.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::facts::Cluster;
use crate::finding::{Table, View};
use crate::model::config::{Change, Local, Lost, Setting, choice, local_agents};
use crate::parse::agent::keys::Guess;
use crate::snapshot::host::{Content, PathsFrom};
use crate::text::location::Location;
use crate::text::prose::list;

pub fn view(cluster: &Cluster) -> View {
    let agents = local_agents(cluster).unwrap_or_default();
    let tables = agents
        .iter()
        .flat_map(|local| [Some(files(local)), Some(values(local)), differences(cluster, local)]);
    let fields = if let [only] = &agents[..] { fields(only) } else { Map::new() };
    View { tables: tables.flatten().collect(), fields }
}

fn files(Local { agent, .. }: &Local) -> Table {
    let (product, paths) = (agent.product, list(&agent.paths));
    let title = match (&agent.process, agent.paths_from) {
        (Some(process), PathsFrom::Process) => {
            format!(
                "{product}'s files (process {}{})",
                process.pid,
                if process.in_container { ", in a container" } else { "" }
            )
        }
        (_, PathsFrom::Convention) => {
            format!("{product}'s files in {paths} (no process was found)")
        }
        _ => format!("{product}'s files in {paths}"),
    };
    let mut table = Table::new("config-files", title, &["order", "file", "status"]);
    for (index, file) in agent.files.iter().enumerate() {
        let status = match (&file.content, file.skipped) {
            (_, Some(why)) => format!("skipped: {}", why.reason(product)),
            (Content::Invalid(error), _) => format!("refused at line {}", error.at.line),
            (Content::Missing, _) => "missing".into(),
            (Content::Unreadable(reason), _) => format!("not checked: {reason}"),
            (Content::Parsed(_) | Content::Other, _) => "loaded".into(),
        };
        let order = agent.files[..=index].iter().filter(|file| file.skipped.is_none()).count();
        table.row([
            if file.skipped.is_none() { order.to_string() } else { "-".into() },
            file.path.clone(),
            status,
        ]);
    }
    if agent.files.is_empty() {
        table.note("No files were found.");
    }
    table
}

fn values(local: &Local) -> Table {
    let config = &local.config;
    let mut table = Table::new(
        "config-values",
        format!("{}'s settings", config.product),
        &["key", "value", "from"],
    );
    let mut open: &[String] = &[];
    for (path, setting) in &config.settings {
        // Dotted keys are too long for a terminal, so the keys are nested as they are in a file.
        let Some((name, blocks)) = path.0.split_last() else { continue };
        let indent = |depth: usize, name: &str| "  ".repeat(depth) + name;
        let shared = blocks.iter().zip(open).take_while(|(new, old)| new == old).count();
        for (depth, block) in blocks.iter().enumerate().skip(shared) {
            table.row([&indent(depth, block), "", ""]);
        }
        open = blocks;
        table.row([
            indent(blocks.len(), name),
            setting.value.to_string(),
            origin(local, &setting.at),
        ]);
        for (value, at) in setting.earlier.iter().rev() {
            table.line(
                "value",
                if setting.appended { "(continued)".into() } else { format!("(was {value})") },
            );
            table.line("from", origin(local, at));
        }
    }
    for (path, loss) in &config.losses {
        let Some(at) = loss.written.as_ref().map(|at| origin(local, at)) else { continue };
        let verb = if loss.how == Lost::CannotUndo { "cannot override" } else { "is dropped by" };
        table.note(format!("{path} = {} in {at} {verb} {}.", loss.value, origin(local, &loss.by)));
    }
    let ignored = config.unknown_keys.iter().filter(|key| !key.fatal);
    for unknown in
        ignored.filter(|key| matches!(key.guess, Guess::Unknown | Guess::OtherRelease(_)))
    {
        let (key, at) = (unknown.block.join(&unknown.name), origin(local, &unknown.at));
        table.note(format!(
            "nclu does not know {key} in {at} as a key of {}. The agent ignores an unknown key in \
                this block.",
            local.release
        ));
    }
    if let Some(assumption) = local.release.assumption() {
        table.note(format!("{assumption}. To give the version, use --agent-version."));
    }
    if !local.is_complete() {
        table.note(
            "Some files could not be read. Those files may add settings or override these \
                settings.",
        );
    } else if config.settings.is_empty() {
        table.note("All settings have their default values.");
    }
    table
}

fn differences<'s>(cluster: &Cluster<'s>, local: &Local<'s>) -> Option<Table> {
    let title = format!("The running {} agent", local.agent.product);
    let mut table =
        Table::new("config-differences", title, &["key", "written", "running", "needs"]);
    let Some(comparison) = local.comparison(cluster).ok().flatten() else {
        table.note(
            "Not compared: nclu found no responding agent that runs on this host with these files.",
        );
        return (!cluster.snapshot.connection.nomad.is_empty()).then_some(table);
    };
    for difference in &comparison.differences {
        let (written, running) = match &difference.change {
            Change::Added { at } => (origin(local, at), "absent".into()),
            Change::Edited { written, running, .. } => (written.to_string(), running.to_string()),
            Change::Removed => ("absent".into(), "present".into()),
        };
        table.row([
            difference.path.to_string(),
            written,
            running,
            if difference.reloads { "reload" } else { "restart" }.into(),
        ]);
    }
    if comparison.differences.is_empty() {
        table.note("No difference was found. Secrets and address templates are not compared.");
    }
    Some(table)
}

/// Where a setting comes from: a flag, or a file and line. The directory is shown only if two files
/// have the same name.
fn origin(local: &Local, at: &Location) -> String {
    let name = choice::name(&at.file);
    let is_shared =
        local.agent.loaded().any(|file| file.path != at.file && choice::name(&file.path) == name);
    let folder = Path::new(&at.file).parent().and_then(Path::file_name).filter(|_| is_shared);
    match (at.line, folder) {
        (0, _) => at.file.clone(),
        (line, Some(folder)) => format!("{}/{name}:{line}", folder.display()),
        (line, None) => format!("{name}:{line}"),
    }
}

fn fields(local: &Local) -> Map<String, Value> {
    // For a flag, `file` is the flag's name and there is no line.
    let with_origin = |value: &Value, at: &Location| {
        let line = (at.line > 0).then_some(at.line);
        json!({"value": value, "file": at.file, "line": line})
    };
    let entry = |setting: &Setting| {
        let mut entry = with_origin(&setting.value, &setting.at);
        let overridden = setting.earlier.iter().filter(|_| !setting.appended);
        entry["overrides"] = overridden.map(|(value, at)| with_origin(value, at)).collect();
        entry
    };
    let values =
        local.config.settings.iter().map(|(path, setting)| (path.to_string(), entry(setting)));
    let files = local.agent.loaded().map(|file| file.path.as_str());
    Map::from_iter([("files".into(), files.collect()), ("values".into(), values.collect())])
}
