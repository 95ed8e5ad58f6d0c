//! The steps of a fix in words, for every format but JSON.

use itertools::Itertools;

use super::wording::{self, Layout, MAX_SHOWN};
use crate::finding::{Action, Block, Change, Edit, Fix, Place, Purpose, Risk, Step};

pub struct ShownStep {
    pub sentence: String,
    /// A command, or the text to paste. Empty if there is neither.
    pub code: String,
    pub is_command: bool,
}

/// The steps, without one that only repeats the fix's sentence. A long list keeps its first steps
/// and its check.
pub fn of(fix: &Fix, layout: &Layout) -> Vec<ShownStep> {
    let repeats = |step: &Step| step.command.is_none() && step.text == fix.text;
    let steps = fix.steps.iter().filter(|step| !repeats(step)).collect_vec();
    let mut shown = steps.iter().map(|step| show(step)).collect_vec();
    if !layout.full && shown.len() > 3 * MAX_SHOWN {
        let checks = steps.iter().filter(|step| step.purpose == Purpose::Check).count().min(1);
        let hidden = 2 * MAX_SHOWN..shown.len() - checks;
        let sentence = format!("and {} more steps (--full)", hidden.len());
        shown.splice(hidden, [ShownStep { sentence, code: String::new(), is_command: false }]);
    }
    shown
}

fn show(step: &Step) -> ShownStep {
    let file = step.edit.as_ref().and_then(file);
    let place = match &step.place {
        Place::Node { name, .. } => Some(format!("on {name}")),
        Place::JobFile { .. } if step.action == Action::Edit && file.is_none() => {
            step.place.job().map(|job| format!("in the file of {job}"))
        }
        _ => None,
    };
    let what = match (&step.edit, step.text.as_str()) {
        (Some(edit), "") => change(edit),
        (Some(edit), text) => format!("{} ({text})", change(edit)),
        (None, "") => "run".to_owned(),
        (None, text) => text.to_owned(),
    };
    let mut sentence = [place, file, Some(what)].into_iter().flatten().join(", ");
    for blank in &step.blanks {
        sentence += &format!(". {} is {}", blank.name, blank.meaning);
    }
    if step.risk != Risk::Safe {
        sentence += &format!(" [{}]", wording::risk(step.risk));
    }
    let code = step.command.clone().or(step.edit.as_ref().map(|edit| edit.text.clone()));
    ShownStep { sentence, code: code.unwrap_or_default(), is_command: step.command.is_some() }
}

fn file(edit: &Edit) -> Option<String> {
    match (&edit.file, edit.line) {
        (Some(_), _) if edit.change == Change::Write => None,
        (Some(file), Some(line)) => Some(format!("in {file}:{line}")),
        (Some(file), None) => Some(format!("in {file}")),
        (None, _) => edit.program.map(|program| format!("in the {program} agent's config")),
    }
}

fn change(edit: &Edit) -> String {
    let path = edit.blocks.iter().map(block).chain(edit.key.clone()).join(" > ");
    let inside = if path.is_empty() { String::new() } else { format!(" in {path}") };
    match (edit.change, edit.old.as_deref().unwrap_or_default()) {
        (Change::Set, _) => format!("set this{inside}"),
        (Change::Add, _) => format!("add this{inside}"),
        (Change::Replace, old) if edit.text.is_empty() => format!("remove `{old}`{inside}"),
        (Change::Replace, old) => format!("replace `{old}`{inside} with this"),
        (Change::Remove, _) => format!("remove {path}"),
        (Change::Write, _) => format!("save this as {}", edit.file.as_deref().unwrap_or_default()),
    }
}

fn block(Block { name, label, index }: &Block) -> String {
    match (label, index) {
        (Some(label), _) => format!("{name} \"{label}\""),
        // A group has only one network.
        (None, Some(index)) if name != "network" => format!("{name} #{}", index + 1),
        _ => name.clone(),
    }
}
