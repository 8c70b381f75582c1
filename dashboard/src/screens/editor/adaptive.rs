//! The `adaptive` block.

use super::draft::Editor;
use crate::kit::*;

const CONTROLLERS: [(&str, &str); 5] = [
    ("", "No: a fixed limit"),
    ("aimd", "AIMD: cut, regrow"),
    ("pid", "PID: hold a target"),
    ("load", "Load: CPU, memory"),
    ("gradient", "Gradient: latency"),
];

/// (field, label, example).
const SIGNALS: [(&str, &str, &str); 6] = [
    ("latency_p95", "p95 latency", "e.g. 200ms"),
    ("latency_p99", "p99 latency", "e.g. 1s"),
    ("latency_mean", "mean latency", "e.g. 100ms"),
    ("error_rate", "error rate", "e.g. 5%"),
    ("cpu", "CPU", "e.g. 85%"),
    ("memory", "memory", "e.g. 80%"),
];

/// (field, label, default, the controller that has it if only one does).
const TUNING: [(&str, &str, &str, &str); 10] = [
    ("window", "Smoothing window", "Automatic", ""),
    ("cooldown", "Cool-down after a cut", "Automatic", ""),
    ("source", "Source of CPU and memory", "The ORCA header", ""),
    ("decrease", "Cut factor", "0.8", "aimd"),
    ("increase", "Recovery factor", "1.1", "aimd"),
    ("gains.p", "Proportional gain", "1", "pid"),
    ("gains.i", "Integral gain", "1", "pid"),
    ("gains.d", "Derivative gain", "0", "pid"),
    ("weights.cpu", "Weight of CPU", "0.6", "load"),
    ("weights.memory", "Weight of memory", "0.4", "load"),
];

pub fn inputs(editor: Editor) -> Vec<AnyView> {
    let controller = editor.get("adaptive.controller");
    let choice = editor.input("Controller", "adaptive.controller").select(&CONTROLLERS);
    if controller.is_empty() {
        return vec![div("fields", [choice])];
    }
    let line = |relevant: bool, label: &str, field: &str, example: &str, hint: &str| {
        let path = format!("adaptive.{field}");
        when(editor.shows(relevant, &path), || editor.line(label, &path, example, hint))
    };
    let targets = SIGNALS.map(|(field, label, example)| {
        let relevant = match &*controller {
            "load" => matches!(field, "cpu" | "memory"),
            "gradient" => !field.starts_with("latency"),
            _ => true,
        };
        line(relevant, &format!("Target {label}"), &format!("target.{field}"), example, "")
    });
    let trips = SIGNALS.map(|(field, label, _)| {
        line(true, &format!("Trip at {label}"), &format!("trip.{field}"), "Never", "")
    });
    let tuning = TUNING.map(|(field, label, default, owner)| {
        line(owner.is_empty() || owner == controller, label, field, default, "")
    });
    let tuned = TUNING.map(|(field, ..)| format!("adaptive.{field}"));
    let open_for = line(true, "Stay open for", "open_for", "5s", "Before it probes again.");
    vec![
        div(
            "fields",
            [
                choice,
                line(
                    true,
                    "Never below",
                    "min",
                    "The least possible",
                    "The rule's limit is the ceiling.",
                ),
            ],
        ),
        div("fields", targets),
        editor.folded("Tuning", &tuned.each_ref().map(String::as_str), div("fields", tuning)),
        editor.folded(
            "Circuit breaker",
            &["adaptive.trip", "adaptive.open_for"],
            div("fields", [all(trips), open_for]),
        ),
    ]
}
