//! The steps of a fix in words, for every format but JSON.

use itertools::Itertools;

use super::layout::{Layout, MAX_SHOWN};
use crate::finding::{Action, Block, Change, Edit, Fix, Place, Purpose, Risk, Step};

const RUN: &str = "run this";

pub struct ShownStep {
    /// Empty if the commands follow from the fix's sentence.
    pub sentence: String,
    /// Commands, or the lines to paste.
    pub code: Vec<String>,
    pub is_command: bool,
}

/// A step that only repeats the fix's sentence is left out, unless a further step or the check
/// builds on it. A long list keeps its first steps and its check.
pub fn of(fix: &Fix, layout: &Layout) -> Vec<ShownStep> {
    let repeats = |step: &Step| step.command.is_none() && step.text == fix.text;
    let is_alone = fix.steps.iter().all(|step| repeats(step) || step.purpose == Purpose::Look);
    let steps = fix.steps.iter().filter(|step| !(is_alone && repeats(step))).collect_vec();
    let mut shown = steps.iter().map(|step| show(step)).coalesce(join_commands).collect_vec();
    for step in shown.iter_mut().filter(|step| step.is_command) {
        step.code = layout.truncate(std::mem::take(&mut step.code), MAX_SHOWN + 1, "# ");
    }
    if let [only] = &mut shown[..]
        && only.sentence == RUN
    {
        only.sentence.clear();
    }
    if !layout.full && shown.len() > 3 * MAX_SHOWN {
        let checks = steps.iter().filter(|step| step.purpose == Purpose::Check).count().min(1);
        let hidden = 2 * MAX_SHOWN..shown.len() - checks;
        let sentence = format!("and {} more steps (--full)", hidden.len());
        shown.splice(hidden, [ShownStep { sentence, code: Vec::new(), is_command: false }]);
    }
    shown
}

/// Commands in a row that have the same place and purpose get one number.
fn join_commands(
    mut first: ShownStep,
    next: ShownStep,
) -> Result<ShownStep, (ShownStep, ShownStep)> {
    if !(first.is_command && next.is_command && first.sentence == next.sentence) {
        return Err((first, next));
    }
    first.code.extend(next.code);
    Ok(first)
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
        (None, "") => RUN.to_owned(),
        (None, text) => text.to_owned(),
    };
    let mut sentence = [place, file, Some(what)].into_iter().flatten().join(", ");
    for blank in &step.blanks {
        sentence += &format!(". {} is {}", blank.name, blank.meaning);
    }
    if step.risk != Risk::Safe {
        sentence += &format!(" [{}]", risk(step.risk));
    }
    let code = step.command.as_ref().or(step.edit.as_ref().map(|edit| &edit.text));
    let code = code.into_iter().flat_map(|code| code.lines()).map(str::to_owned).collect();
    ShownStep { sentence, code, is_command: step.command.is_some() }
}

pub fn risk(risk: Risk) -> &'static str {
    match risk {
        Risk::Safe => "safe",
        Risk::RestartsClient => "restarts the client, not its tasks",
        Risk::MayInterrupt => "may interrupt service",
        Risk::RestartsTasks => "restarts tasks",
        Risk::RisksData => "RISKS DATA",
    }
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
        (Change::Set | Change::Add, _) if edit.is_json() && edit.text.ends_with(',') => {
            let block = if path.is_empty() { "the file" } else { &path };
            format!("paste this right after the opening brace of {block}")
        }
        (Change::Set | Change::Add, _) if edit.is_json() => {
            format!("set this{inside}, with a comma between any two members")
        }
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
