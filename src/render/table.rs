//! A view's table, fitted to the terminal.

use comfy_table::{ContentArrangement, presets};
use itertools::Itertools;

use super::style::{BOLD, DIM, paint, wrap};
use crate::finding::Table;

pub fn render(table: &Table, width: usize) -> String {
    let mut lines = vec![paint(BOLD, wrap(&table.title, 0, 2, width))];
    if !table.rows.is_empty() {
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(u16::try_from(width - 1).unwrap_or(u16::MAX))
            .set_header(table.columns.iter().map(|column| column.replace('_', " ").to_uppercase()))
            .add_rows(table.rows.iter().map(|row| row.values()));
        let rows = grid.lines().map(|line| format!(" {}", line.trim_end())).enumerate();
        lines.extend(rows.map(|(index, line)| if index == 0 { paint(DIM, line) } else { line }));
    }
    lines.extend(table.notes.iter().map(|note| format!("  {}", wrap(note, 2, 2, width))));
    lines.iter().join("\n")
}
