//! One change to one file, exact enough for a person or a program to make.

use std::fmt::Display;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::parse::job::writing::{self, PathStep};
use crate::text::config_text;
use crate::text::location::Location;
use crate::text::prose::plain;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Edit {
    pub change: Change,
    /// Null if nclu cannot see the file. The file is then the job's, or one of `program`'s.
    pub file: Option<String>,
    /// The line of what changes, or else a line of the nearest block around it.
    pub line: Option<usize>,
    /// `nomad` or `consul`, if the file is that agent's configuration.
    pub program: Option<&'static str>,
    /// The blocks around the change, outermost first. In a job's file, they start inside `job`.
    pub blocks: Vec<Block>,
    /// The key of the innermost block that `replace` or `remove` is about.
    pub key: Option<String>,
    /// The text that `replace` replaces.
    pub old: Option<String>,
    /// The text to paste, in the file's syntax. That is HCL if nclu cannot see the file. JSON that
    /// ends in a comma goes right after the opening brace of the innermost block.
    pub text: String,
    /// What `text` was written from, and the path in the API's form of a job.
    #[serde(skip)]
    settings: Value,
    #[serde(skip)]
    job_path: String,
    #[serde(skip)]
    is_json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// Give the keys in `text` these values. Add the keys and blocks that are missing.
    Set,
    /// Add `text` at the end of the innermost block, or of the file.
    Add,
    Replace,
    /// Remove `key`, or else the innermost block.
    Remove,
    /// Make `text` the whole content of the file.
    Write,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Block {
    pub name: String,
    /// The block's label, or the value of its `name`.
    pub label: Option<String>,
    /// Which of the blocks with this name, from 0.
    pub index: Option<usize>,
}

impl Edit {
    fn new(change: Change, text: &str) -> Self {
        let (file, line, program, blocks, key, old, settings, job_path) = Default::default();
        let text = text.trim_end_matches('\n').split('\n').map(plain).join("\n");
        Self {
            change,
            file,
            line,
            program,
            blocks,
            key,
            old,
            text,
            settings,
            job_path,
            is_json: false,
        }
    }

    /// See [`config_text`] for the form of `settings`.
    pub fn set(settings: Value) -> Self {
        Self { settings: settings.clone(), ..Self::new(Change::Set, &config_text::hcl(&settings)) }
    }

    /// For a further block of a kind that a file may have several of.
    pub fn add(settings: Value) -> Self {
        Self { change: Change::Add, ..Self::set(settings) }
    }

    pub fn replace(old: impl Display, new: impl Display) -> Self {
        Self { old: Some(plain(old)), ..Self::new(Change::Replace, &new.to_string()) }
    }

    /// Replaces the underlined text of a line.
    pub fn replace_at(at: &Location, new: impl Display) -> Self {
        let old: String = at.text.chars().skip(at.offset()).take(at.width).collect();
        Self::replace(old, new).at(at)
    }

    pub fn remove() -> Self {
        Self::new(Change::Remove, "")
    }

    pub fn write(file: &str, text: &str) -> Self {
        Self::new(Change::Write, text).in_file(file)
    }

    /// For a file that is neither HCL nor JSON.
    pub fn append(file: &str, lines: &str) -> Self {
        Self::new(Change::Add, lines).in_file(file)
    }

    /// For any file but a job's. Settings are written as JSON if the file's name ends so.
    pub fn in_file(self, file: &str) -> Self {
        let edit = Self { file: Some(plain(file)), ..self };
        match (file.ends_with(".json"), edit.program) {
            (true, Some("nomad")) => edit.in_json(config_text::for_nomad_json),
            (true, _) => edit.in_json(Value::clone),
            (false, _) => edit,
        }
    }

    /// Whether the text gives a value to this key of the innermost block.
    pub fn sets(&self, name: &str) -> bool {
        let mut keys = self.settings.as_object().into_iter().flatten();
        keys.any(|(key, _)| config_text::name_and_label(key).0 == name)
    }

    /// Whether the text is members of a JSON object.
    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// For text that goes to the top of a block that has other members.
    pub fn before_other_members(self) -> Self {
        if self.is_json { Self { text: self.text + ",", ..self } } else { self }
    }

    pub fn at(self, at: &Location) -> Self {
        Self { line: Some(at.line), ..self.in_file(&at.file) }
    }

    /// `path` is in the API's form of the job, and ends at a block or a key.
    pub(super) fn in_job(self, path: &str) -> Self {
        let mut steps = writing::path_in_file(path);
        let key = steps.pop_if(|step| !step.is_block).map(|step| plain(step.name));
        let blocks = steps.into_iter().map(Block::from).collect();
        Self { blocks, key, job_path: path.to_owned(), ..self }.with_bare_numbers()
    }

    /// Takes the quotes off a blank that stands for a number. In JSON, Nomad refuses `"100"`.
    fn with_bare_numbers(mut self) -> Self {
        let texts = writing::texts_for_numbers(&self.job_path, &self.settings);
        for blank in texts.into_iter().filter(|text| text.starts_with('<')) {
            self.text = self.text.replace(&format!("\"{blank}\""), blank);
        }
        self
    }

    /// The path, in the API's form of the job, of what changes.
    pub fn changed_path(&self) -> String {
        let first_key = self.settings.as_object().and_then(|settings| settings.keys().next());
        let key = first_key.filter(|_| self.change == Change::Set);
        let name = key.map(|key| writing::api_name(&self.job_path, key));
        [self.job_path.clone()].into_iter().chain(name).filter(|it| !it.is_empty()).join("/")
    }

    /// For a job's file in JSON, which has the API's names.
    pub fn in_json_job(self) -> Self {
        let path = self.job_path.clone();
        self.in_json(|settings| writing::api_settings(&path, settings)).with_bare_numbers()
    }

    fn in_json(self, convert: impl Fn(&Value) -> Value) -> Self {
        if self.settings.is_null() {
            return self;
        }
        let text = config_text::json(&convert(&self.settings));
        Self { text: Self::new(self.change, &text).text, is_json: true, ..self }
    }
}

impl Block {
    /// From a key such as `plugin docker`.
    pub fn of_key(key: &str) -> Self {
        let (name, label) = config_text::name_and_label(key);
        Self { name: plain(name), label: label.map(plain), index: None }
    }
}

impl From<PathStep> for Block {
    fn from(PathStep { name, element, .. }: PathStep) -> Self {
        let is_labelled = ["group", "task", "port", "volume"].contains(&name.as_str());
        let index = element.as_ref().filter(|_| !is_labelled).and_then(|it| it.parse().ok());
        Self { name, label: element.filter(|_| index.is_none()).map(plain), index }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_blank_for_a_number_has_no_quotes_and_one_for_a_text_has() {
        let task = json!({"user": "<USER>", "resources": {"memory": "<AMOUNT>"}});
        let edit = Edit::set(task).in_job("TaskGroups/g/Tasks/t");
        let (hcl, json) = (edit.text.clone(), edit.in_json_job().text);
        assert!(hcl.contains("memory = <AMOUNT>") && hcl.contains(r#""<USER>""#), "{hcl}");
        assert!(json.contains(r#""MemoryMB": <AMOUNT>"#) && json.contains(r#""<USER>""#), "{json}");
    }
}
