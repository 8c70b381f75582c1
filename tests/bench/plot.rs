//! A bar for each row's added CPU.

use std::path::Path;

use anyhow::Result;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use crate::stats::figure;

const PENSTOCK: RGBColor = RGBColor(37, 99, 235);
const OTHER: RGBColor = RGBColor(156, 163, 175);
const ROW_HEIGHT: u32 = 28;

pub struct Bar {
    pub label: String,
    pub micros: f64,
    pub is_penstock: bool,
}

pub fn draw(path: &Path, bars: &[Bar]) -> Result<()> {
    let height = 60 + ROW_HEIGHT * bars.len() as u32;
    let area = SVGBackend::new(path, (860, height)).into_drawing_area();
    area.fill(&WHITE)?;
    let longest = bars.iter().map(|bar| bar.micros).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_left(340)
        .x_label_area_size(40)
        .build_cartesian_2d(0.0..longest * 1.12, bars.len() as f64..0.0)?;
    let font = TextStyle::from(("sans-serif", 16));
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .label_style(font.clone())
        .x_label_formatter(&|micros| figure(*micros))
        .x_desc("CPU added to each request, µs (less is better)")
        .draw()?;

    for (row, bar) in bars.iter().enumerate() {
        let (middle, end) = (row as f64 + 0.5, bar.micros.max(0.0));
        let colour = if bar.is_penstock { PENSTOCK } else { OTHER };
        let corners = [(0.0, middle - 0.34), (end, middle + 0.34)];
        chart.draw_series([Rectangle::new(corners, colour.filled())])?;
        let value = figure(bar.micros);
        for (text, at, gap, side) in
            [(&bar.label, 0.0, -8, HPos::Right), (&value, end, 6, HPos::Left)]
        {
            let (x, y) = chart.backend_coord(&(at, middle));
            area.draw_text(text, &font.pos(Pos::new(side, VPos::Center)), (x + gap, y))?;
        }
    }
    Ok(area.present()?)
}
