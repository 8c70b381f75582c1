//! What a section found: Markdown to print, the targets that it measured, and a plot.

use crate::{plot::Bar, stats::figure};

#[derive(Default)]
pub struct Report {
    pub markdown: String,
    pub targets: Vec<Target>,
    pub bars: Vec<Bar>,
}

impl Report {
    pub fn note(&mut self, text: impl AsRef<str>) {
        self.markdown += &format!("{}\n\n", text.as_ref());
    }

    pub fn table(&mut self, header: &[&str], rows: Vec<Vec<String>>) {
        if !rows.is_empty() {
            self.note(table(header, rows.iter().map(|row| line(row))));
        }
    }

    pub fn target(&mut self, target: Target) {
        self.targets.push(target);
    }
}

pub struct Target {
    work: String,
    measured: f64,
    bound: f64,
    unit: String,
    is_ceiling: bool,
}

impl Target {
    pub const HEADER: &[&str] = &["Work", "Measured", "Target", "Measured ÷ target", "Result"];

    pub fn at_most(work: impl Into<String>, measured: f64, bound: f64, unit: &str) -> Self {
        Self { work: work.into(), measured, bound, unit: unit.to_owned(), is_ceiling: true }
    }

    pub fn at_least(work: impl Into<String>, measured: f64, bound: f64, unit: &str) -> Self {
        Self { is_ceiling: false, ..Self::at_most(work, measured, bound, unit) }
    }

    pub fn line(&self) -> String {
        let Self { work, measured, bound, unit, is_ceiling } = self;
        let (side, met) = match is_ceiling {
            true => ("at most", measured <= bound),
            false => ("at least", measured >= bound),
        };
        line(&[
            work.clone(),
            format!("{} {unit}", figure(*measured)),
            format!("{side} {}", figure(*bound)),
            if *bound == 0.0 { String::new() } else { format!("{:.2}", measured / bound) },
            if met { "met" } else { "**missed**" }.to_owned(),
        ])
    }
}

pub fn table(header: &[&str], lines: impl IntoIterator<Item = String>) -> String {
    let head = [format!("| {} |", header.join(" | ")), format!("|{}", "---|".repeat(header.len()))];
    head.into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn line(cells: &[String]) -> String {
    format!("| {} |", cells.join(" | "))
}
