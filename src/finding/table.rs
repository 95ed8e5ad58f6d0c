//! What a topic command shows above its findings.

use std::fmt::Display;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::prose::plain;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct View {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub tables: Vec<Table>,
    /// Fields that are specific to one command, such as `files` and `values` of `nclu config`.
    #[serde(flatten)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Table {
    /// Names the kind of table, and so its columns.
    pub id: &'static str,
    pub title: String,
    pub columns: &'static [&'static str],
    /// Each row maps a column name to a cell. A cell may have several lines.
    #[schemars(with = "Vec<std::collections::BTreeMap<String, String>>")]
    pub rows: Vec<IndexMap<&'static str, String>>,
    /// Sentences that follow the rows.
    pub notes: Vec<String>,
}

impl Table {
    pub fn new(id: &'static str, title: impl Display, columns: &'static [&'static str]) -> Self {
        Self { id, title: plain(title), columns, rows: Vec::new(), notes: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        self.rows.push(self.columns.iter().copied().zip(cells.into_iter().map(plain)).collect());
    }

    /// Adds a line to one cell of the last row.
    pub fn line(&mut self, column: &'static str, text: impl Display) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            cell.extend([if cell.is_empty() { "" } else { "\n" }, &plain(text)]);
        }
    }

    pub fn note(&mut self, text: impl Display) {
        self.notes.push(plain(text));
    }
}

impl From<Vec<Table>> for View {
    fn from(tables: Vec<Table>) -> Self {
        Self { tables, ..Self::default() }
    }
}
