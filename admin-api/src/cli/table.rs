//! Text in aligned columns.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::terminal::{STRONG, Safe, styled};

pub struct Table {
    aligned_right: Vec<bool>,
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    /// A heading that starts with `>` marks a column of numbers, which is aligned right.
    pub fn new(headings: &[&str]) -> Self {
        let names = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned());
        Self {
            aligned_right: headings.iter().map(|heading| heading.starts_with('>')).collect(),
            rows: vec![(STRONG, names.collect())],
        }
    }

    /// Cells may hold any text.
    pub fn row(&mut self, cells: &[&str]) {
        self.styled_row(Style::new(), cells);
    }

    pub fn styled_row(&mut self, style: Style, cells: &[&str]) {
        self.rows.push((style, cells.iter().map(|cell| Safe(cell).to_string()).collect()));
    }

    /// The table, or `empty` if it has only headings.
    pub fn render_or(&self, empty: &str) -> String {
        if self.rows.len() == 1 {
            return empty.to_owned();
        }
        let mut widths = vec![0; self.aligned_right.len()];
        for (_, cells) in &self.rows {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        let lines = self.rows.iter().map(|(style, cells)| {
            let mut line = String::new();
            for ((cell, width), &right) in cells.iter().zip(&widths).zip(&self.aligned_right) {
                let padding = " ".repeat(width - cell.width());
                line.extend(if right { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
            }
            styled(*style, line.trim_end())
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_around_wide_and_escaped_text() {
        let mut table = Table::new(&["KEY", ">N", "RULE"]);
        table.row(&["東京", "5", "a"]);
        table.row(&["x\ny\t", "100", ""]);
        let plain = anstream::adapter::strip_str(&table.render_or("")).to_string();
        assert_eq!(plain, "KEY       N  RULE\n東京      5  a\nx\\ny\\t  100");
    }
}
