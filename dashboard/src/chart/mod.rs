//! Charts over time. Plotters draws the lines; axes, marks and the tooltip are HTML over them.

mod draw;

use leptos::{ev, html, prelude::*};

use crate::{
    browser,
    kit::*,
    model::plot::{Line, Plot},
};

/// `cover` stands over the chart, to say why it is empty.
pub fn chart(name: &'static str, class: Class, plot: Memo<Plot>, cover: AnyView) -> AnyView {
    let frame = NodeRef::<html::Figure>::new();
    let size = RwSignal::new((0, 0));
    let pointed = RwSignal::new(None::<usize>);
    effect(move || {
        if let Some(frame) = frame.get() {
            browser::measure(frame.into(), size);
        }
    });

    let last = move || plot.read_untracked().steps().saturating_sub(1);
    let point = move |event: ev::PointerEvent| {
        let place = f64::from(event.offset_x()) / f64::from(size.get_untracked().0.max(1));
        pointed.set(Some((place.clamp(0.0, 1.0) * last() as f64).round() as usize));
    };
    let press = move |event: ev::KeyboardEvent| {
        let from = pointed.get_untracked().unwrap_or(last() + 1);
        let stride = if event.shift_key() { 10 } else { 1 };
        pointed.set(match event.key().as_str() {
            "ArrowLeft" => Some(from.saturating_sub(stride)),
            "ArrowRight" => Some((from + stride).min(last())),
            "Escape" => None,
            _ => return,
        });
    };
    let drawing = live(move || drawing(&plot.read(), size.get()));
    let crosshair = live(move || match pointed.get() {
        Some(index) => crosshair(&plot.read(), index, size.get().1),
        None => nothing(),
    });
    view! {
        <figure
            node_ref=frame
            class=format!("chart {class}")
            tabindex="0"
            aria-label=format!("{name}. The arrow keys read its values.")
            on:pointermove=point
            on:pointerleave=move |_| pointed.set(None)
            on:blur=move |_| pointed.set(None)
            on:keydown=press
        >
            {vec![drawing, announced("layer", crosshair), cover]}
        </figure>
    }
    .into_any()
}

pub fn legend(plot: &Plot) -> AnyView {
    let entry = |line: &Line| div("row", [dot(line.tone), text("", line.name)]);
    let mut entries: Vec<_> = plot.lines.iter().map(entry).collect();
    if !plot.marks.is_empty() {
        entries.push(div("row", [text("diamond", ""), text("", "Rule change")]));
    }
    div("row legend", entries)
}

pub fn sparkline(plot: &Plot) -> AnyView {
    let top = plot.highest().max(f64::MIN_POSITIVE);
    let lines = plot.lines.iter().filter(|line| !line.is_flat_zero());
    div("spark", lines.map(|line| draw::layer(line, top, (112, 24))).collect::<Vec<_>>())
}

fn value_ticks(plot: &Plot, height: u32) -> (Vec<f64>, f64) {
    let ticks = plot.value_ticks((height / 48).clamp(2, 5));
    let top = ticks.last().copied().unwrap_or(1.0);
    (ticks, top)
}

fn drawing(plot: &Plot, (width, height): (u32, u32)) -> AnyView {
    if width == 0 || plot.steps() == 0 {
        return nothing();
    }
    let (values, top) = value_ticks(plot, height);
    let value_tick = |value: f64| {
        placed("y-tick", "top", 1.0 - value / top, vec![text("", &plot.unit.show(value))])
    };
    let (times, every) =
        plot.time_ticks(u64::from(width / 96).max(3), browser::utc_offset(plot.start));
    let time_tick = |time: u64| {
        let label = match every {
            ..60_000 => browser::second(time),
            60_000..86_400_000 if browser::minute(time) != "00:00" => browser::minute(time),
            _ => browser::day(time),
        };
        placed("x-tick", "left", plot.place_of(time), vec![text("", &label)])
    };
    let mark = |(time, _): &(u64, String)| placed("mark", "left", plot.place_of(*time), Vec::new());
    // A line that never leaves zero would only hide the first one where that is idle.
    let lines = plot.lines.iter().enumerate().filter(|(at, line)| *at == 0 || !line.is_flat_zero());
    all([
        all(values.into_iter().map(value_tick).collect::<Vec<_>>()),
        all(times.into_iter().map(time_tick).collect::<Vec<_>>()),
        all(plot.marks.iter().map(mark).collect::<Vec<_>>()),
        all(lines.map(|(_, line)| draw::layer(line, top, (width, height))).collect::<Vec<_>>()),
    ])
}

fn crosshair(plot: &Plot, index: usize, height: u32) -> AnyView {
    /// How near a mark the crosshair must be, as a share of the width, to show its caption.
    const REACH: f64 = 0.012;
    if index >= plot.steps() {
        return nothing();
    }
    let (time, (_, top)) = (plot.time_of(index), value_ticks(plot, height));
    let place = plot.place_of(time);
    let mut rows = vec![text("strong", &browser::moment(time))];
    let mut parts = Vec::new();
    for line in &plot.lines {
        let value = line.values.get(index).copied().flatten();
        let shown = value.map_or("no data".to_owned(), |value| plot.unit.show(value));
        rows.push(div("row", [dot(line.tone), text("grow muted", line.name), text("", &shown)]));
        if let Some(value) = value {
            parts.push(placed("spot", "top", 1.0 - value / top, vec![dot(line.tone)]));
        }
    }
    let near = plot.marks.iter().filter(|(at, _)| {
        (plot.place_of(*at) - place).abs() < REACH || (time..time + plot.step).contains(at)
    });
    rows.extend(near.rev().take(3).map(|(_, caption)| text("clip muted", caption)));
    parts.push(div("tooltip", rows));
    placed(if place > 0.5 { "crosshair flipped" } else { "crosshair" }, "left", place, parts)
}
