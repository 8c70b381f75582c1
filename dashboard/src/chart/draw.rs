//! A line of a chart, as SVG. Each is a layer of its own, so that CSS can colour it by theme.

use leptos::prelude::*;
use plotters::prelude::*;

use crate::model::plot::Line;

/// Plotters draws on whole pixels, so it is given this many for each one on the screen.
const FINE: u32 = 4;

pub fn layer(line: &Line, top: f64, size: (u32, u32)) -> AnyView {
    let mut svg = String::new();
    // Writing to a string cannot fail.
    _ = trace(line, top, size, &mut svg);
    // The markup holds numbers only, never a user's text.
    view! { <div class=format!("layer {}", line.tone) aria-hidden="true" inner_html=svg></div> }
        .into_any()
}

fn trace(line: &Line, top: f64, (width, height): (u32, u32), svg: &mut String) -> Option<()> {
    let area = SVGBackend::with_string(svg, (width * FINE, height * FINE)).into_drawing_area();
    let last = line.values.len().saturating_sub(1).max(1) as f64;
    let mut chart = ChartBuilder::on(&area).build_cartesian_2d(0.0..last, 0.0..top).ok()?;
    let fill = BLACK.mix(if line.filled { 0.15 } else { 0.0 });
    for run in line.runs() {
        if let [alone] = run[..] {
            chart.plotting_area().draw(&Circle::new(alone, FINE, BLACK.filled())).ok()?;
        } else {
            let stroke = BLACK.stroke_width(FINE * 3 / 2);
            chart.draw_series(AreaSeries::new(run, 0.0, fill).border_style(stroke)).ok()?;
        }
    }
    area.present().ok()
}
