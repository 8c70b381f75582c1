//! Latency and delivered rate over time, with a line for each limiter.

use std::{fs, path::Path};

use anyhow::Result;
use plotters::{
    coord::{Shift, ranged1d::ValueFormatter},
    prelude::*,
};

use crate::{
    figures::Figures,
    scenario::{Limiter, PHASES, Pace, Run},
};

/// Unscaled seconds for each point.
const STEP: f64 = 0.5;
const FONT: (&str, u32) = ("sans-serif", 16);

pub fn draw(path: &Path, pace: Pace, runs: &[&Run]) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let area = SVGBackend::new(path, (860, 560)).into_drawing_area();
    area.fill(&WHITE)?;
    let (legend, charts) = area.split_vertically(34);
    let (upper, lower) = charts.split_vertically(270);

    let mut left = 80;
    for run in runs {
        let limiter = run.scenario.limiter;
        legend.draw(&Rectangle::new([(left, 16), (left + 18, 20)], colour(limiter).filled()))?;
        legend.draw_text(limiter.name(), &FONT.into(), (left + 24, 11))?;
        left += 50 + 7 * limiter.name().len() as i32;
    }

    let (service, target) = (pace.service_ms as f64, pace.target_ms() as f64);
    let latency = Panel { pace, runs, title: "p95 latency, ms (dotted: target)" };
    let range = (0.8 * service..if pace.scale > 1.0 { 30.0 } else { 200.0 } * service).log_scale();
    latency.draw(&upper, range, |figures| figures.p95_ms, |_| target)?;
    let rate = Panel { pace, runs, title: "Served a second (dotted: capacity)" };
    let capacity = pace.capacity();
    let served = |figures: Figures| figures.delivered * capacity;
    rate.draw(&lower, 0.0..1.15 * capacity, served, |share| share * capacity)?;
    Ok(area.present()?)
}

struct Panel<'a> {
    pace: Pace,
    runs: &'a [&'a Run],
    title: &'a str,
}

impl Panel<'_> {
    /// `reference` gives the dotted line from a phase's share of capacity.
    fn draw<Y>(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        range: Y,
        value: impl Fn(Figures) -> f64,
        reference: impl Fn(f64) -> f64,
    ) -> Result<()>
    where
        Y: plotters::coord::ranged1d::AsRangedCoord<Value = f64>,
        Y::CoordDescType: ValueFormatter<f64>,
    {
        let (scale, end) = (self.pace.scale, PHASES[PHASES.len() - 1].end);
        let mut chart = ChartBuilder::on(area)
            .margin(10)
            .margin_right(20)
            .x_label_area_size(36)
            .y_label_area_size(70)
            .build_cartesian_2d(0.0..end * scale, range)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(FONT)
            .y_labels(6)
            .x_label_formatter(&|seconds| format!("{seconds:.0} s"))
            .y_label_formatter(&|value| format!("{value:.0}"))
            .y_desc(self.title)
            .draw()?;

        let times = (0..(end / STEP) as u32).map(|step| f64::from(step) * STEP);
        for run in self.runs.iter().rev() {
            let point =
                |from: f64| ((from + STEP / 2.0) * scale, value(run.between(from, from + STEP)));
            let points: Vec<_> = times.clone().map(point).filter(|(_, y)| y.is_finite()).collect();
            let style = colour(run.scenario.limiter).stroke_width(2);
            chart.draw_series([PathElement::new(points, style)])?;
        }
        chart.draw_series(times.filter_map(|time| {
            let phase = PHASES.iter().find(|phase| time < phase.end)?;
            Some(Circle::new((time * scale, reference(phase.capacity_share)), 1, BLACK.filled()))
        }))?;
        Ok(())
    }
}

/// From a palette that people with colour blindness can tell apart.
fn colour(limiter: Limiter) -> RGBColor {
    match limiter {
        Limiter::Aimd => RGBColor(0, 114, 178),
        Limiter::Pid => RGBColor(86, 180, 233),
        Limiter::Gradient => RGBColor(0, 158, 115),
        Limiter::Load => RGBColor(204, 121, 167),
        Limiter::Fixed => RGBColor(156, 163, 175),
        Limiter::Envoy => RGBColor(230, 159, 0),
    }
}
