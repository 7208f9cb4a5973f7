//! What the commands print.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
pub use reaper_core::span_in_words as span;

/// Writes a command's result. A reader that leaves early, as `head` does, is no error.
pub fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes progress or a warning.
pub fn note(text: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "{}", plain(&text.to_string()));
}

/// Other people's text must not steer the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub enum Column<'a> {
    Text(&'a str),
    Number(&'a str),
}

pub fn table(columns: &[Column<'_>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(columns.iter().map(|(Column::Text(title) | Column::Number(title))| title));
    for row in rows {
        table.add_row(row.iter().map(|cell| plain(cell)));
    }
    for (column, kind) in table.column_iter_mut().zip(columns) {
        column.set_padding((0, 2));
        if matches!(kind, Column::Number(_)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
