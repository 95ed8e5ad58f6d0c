//! A view's table, fitted to the terminal.

use comfy_table::{ContentArrangement, presets};
use itertools::Itertools;

use super::style::{BOLD, DIM, paint, wrap};
use crate::finding::Table;

pub fn render(table: &Table, width: usize) -> String {
    let mut lines = vec![paint(BOLD, wrap(&table.title, 0, 2, width))];
    if !table.rows.is_empty() {
        // An empty column would only take room from the others.
        let is_used = |column: &&str| {
            table.rows.iter().any(|row| row.get(column).is_some_and(|cell| !cell.is_empty()))
        };
        let columns = table.columns.iter().copied().filter(is_used).collect_vec();
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(u16::try_from(width - 1).unwrap_or(u16::MAX))
            .set_header(columns.iter().map(|column| column.replace('_', " ").to_uppercase()))
            .add_rows(
                table.rows.iter().map(|row| columns.iter().filter_map(|column| row.get(column))),
            );
        let rows = grid.lines().map(|line| format!(" {}", line.trim_end())).enumerate();
        lines.extend(rows.map(|(index, line)| if index == 0 { paint(DIM, line) } else { line }));
    }
    lines.extend(table.notes.iter().map(|note| format!("  {}", wrap(note, 2, 2, width))));
    lines.iter().join("\n")
}
