//! The form, in the order of a sentence: when, count by, allow, otherwise.

use leptos::prelude::*;

use super::{
    adaptive,
    conditions::{Block, block},
    draft::Editor,
    overrides,
};
use crate::{
    kit::*,
    model::form::{Form, condition::Condition, takes_name},
    screens::shared::MODES,
};

const KEY_KINDS: [(&str, &str); 10] = [
    ("ip", "Client address"),
    ("header", "Header"),
    ("query", "Query parameter"),
    ("cookie", "Cookie"),
    ("jwt", "JWT claim"),
    ("peer", "mTLS identity"),
    ("path", "Path"),
    ("method", "Method"),
    ("host", "Host"),
    ("route", "Envoy route"),
];

const ALGORITHMS: [(&str, &str); 7] = [
    ("", "Automatic"),
    ("token_bucket", "Token bucket"),
    ("leaky_bucket", "Leaky bucket"),
    ("fixed_window", "Fixed window"),
    ("sliding_window", "Sliding window"),
    ("sliding_log", "Sliding log"),
    ("concurrency", "Requests in flight"),
];

pub fn all_sections(editor: Editor) -> AnyView {
    let form = &editor.draft.read().form;
    div(
        "card",
        [
            section("Rule", "Counts follow its name.", identity(editor)),
            section("When", "With no condition, every request.", conditions(editor, form)),
            section("Count by", "Each value has its own count.", key(editor, form)),
            section("Allow", "How much each client may use.", allowance(editor)),
            section("Otherwise", "What happens over the limit.", refusal(editor, form)),
            section(
                "Overrides",
                "Another limit for some. The first that fits applies.",
                overrides::inputs(editor, form),
            ),
            section(
                "Adapt",
                "Lower the limit while the upstream struggles.",
                adaptive::inputs(editor),
            ),
        ],
    )
}

fn section(name: &str, purpose: &str, body: Vec<AnyView>) -> AnyView {
    let head = div("", [heading(name), para("hint", purpose)]);
    group("section", name, false, vec![head, div("stack close", body)])
}

fn identity(editor: Editor) -> Vec<AnyView> {
    let mode = Some(editor.get("mode")).filter(|mode| !mode.is_empty());
    let mode = input("Mode", mode.as_deref().unwrap_or("enforce"), move |mode| {
        editor
            .change(|form| form.set("mode", if mode == "enforce" { String::new() } else { mode }));
    });
    // A line of text would drop the line breaks.
    let description = editor.input("Description", "description").placeholder("Optional");
    let has_lines = editor.draft.read().filled.get("description").contains('\n');
    let fields = [
        editor.line("Name", "name", "e.g. login", ""),
        editor.line("Groups", "groups", "All proxies", ""),
        div("field", [text("label", "Mode"), div("", [mode.segments(&MODES)])]),
        div("whole", [if has_lines { description.area("") } else { description.line() }]),
    ];
    vec![div("fields", fields)]
}

fn conditions(editor: Editor, form: &Form) -> Vec<AnyView> {
    let except = add_button("Add an exception")
        .on(move || editor.change(|form| form.unless.push(vec![Condition::on("paths")])));
    let mut views = vec![block(editor, Block::Match, &form.when, except)];
    views.extend(
        form.unless.iter().enumerate().map(|(index, rows)| {
            div("inset", [block(editor, Block::Unless(index), rows, nothing())])
        }),
    );
    views
}

fn key(editor: Editor, form: &Form) -> Vec<AnyView> {
    const MISSING: [(&str, &str); 4] = [
        ("", "Count it by address"),
        ("shared", "Count all such together"),
        ("skip", "Let it pass"),
        ("deny", "Refuse it"),
    ];
    let row = |(index, (kind, name)): (usize, &(String, String))| {
        let path = format!("key[{index}]");
        let kinds =
            input("Key part", kind, move |kind| editor.change(|form| form.key[index].0 = kind));
        let name = input("Key part name", name, move |name| {
            editor.change(|form| form.key[index].1 = name)
        });
        let name = name.placeholder(if kind == "header" { "e.g. x-api-key" } else { "name" });
        let remove = move || editor.change(|form| _ = form.key.remove(index));
        div(
            "entry",
            [
                text("joint", if index == 0 { "per" } else { "and" }),
                kinds.bare().select(&KEY_KINDS),
                div(
                    "parts",
                    [when(takes_name(kind), || {
                        name.error(editor.problem(&path).as_deref()).bare().line()
                    })],
                ),
                icon_button(Icon::Close, "Remove this key part").on(remove),
                editor.error_line(&path),
            ],
        )
    };
    let add = move || {
        editor.change(|form| {
            let kind = if form.key.is_empty() { "ip" } else { "header" };
            form.key.push((kind.to_owned(), String::new()));
        });
    };
    let has_other_than =
        |kinds: &[&str]| form.key.iter().any(|(kind, _)| !kinds.contains(&&**kind));
    let missing = editor.input("A request without the key", "on_missing_key");
    let show = editor.input("Show keys in full", "show_keys");
    let show = show.hint(
        "Otherwise a value that may be secret leaves Envoy only as its last four characters.",
    );
    let options = [
        when(
            editor.shows(has_other_than(&["ip", "path", "method", "host"]), "on_missing_key"),
            || missing.select(&MISSING),
        ),
        when(
            editor.shows(has_other_than(&["ip", "peer", "method", "host", "route"]), "show_keys"),
            || show.checkbox(),
        ),
    ];
    vec![
        when(form.key.is_empty(), || {
            para("muted", "Nothing: all matching requests share one count.")
        }),
        all(form.key.iter().enumerate().map(row).collect::<Vec<_>>()),
        add_button("Add a key part").on(add),
        div("fields", options),
    ]
}

fn allowance(editor: Editor) -> Vec<AnyView> {
    const SCOPES: [(&str, &str); 3] = [
        ("", "Default: each proxy"),
        ("proxy", "Each proxy alone"),
        ("fleet", "All proxies together"),
    ];
    const OUTAGES: [(&str, &str); 4] = [
        ("", "Default: share"),
        ("share", "Each enforces its share"),
        ("allow", "Let requests pass"),
        ("deny", "Refuse requests"),
    ];
    let (algorithm, fleet) = (editor.get("algorithm"), editor.get("scope") == "fleet");
    let limit = match &*algorithm {
        "concurrency" => editor.line("Limit", "limit", "e.g. 20", "Requests in flight at once."),
        _ => editor.line("Limit", "limit", "e.g. 100/min", "10/s, 5/30s, 50k/day…"),
    };
    let exact = editor
        .input("Exact", "exact")
        .hint("Ask the quota service for every request, and take no leases.");
    let main = [
        limit,
        editor.input("Algorithm", "algorithm").select(&ALGORITHMS),
        editor.input("Counted on", "scope").select(&SCOPES),
        when(editor.shows(fleet, "on_outage"), || {
            editor.input("If the quota service fails", "on_outage").select(&OUTAGES)
        }),
        when(editor.shows(fleet, "exact"), || exact.checkbox()),
    ];
    let cost = editor.input("Cost of a request", "cost.default").placeholder("1");
    let cost_problem = editor.problem("cost").filter(|_| editor.problem("cost.from").is_none());
    let more = [
        when(editor.shows(matches!(&*algorithm, "" | "token_bucket"), "burst"), || {
            editor.line("Burst", "burst", "The limit's count", "How many may come at once.")
        }),
        cost.hint("Unless it is read from a header.").error(cost_problem.as_deref()).line(),
        editor.line(
            "Read the cost from",
            "cost.from",
            "e.g. header:x-cost",
            "Or `response_header:` or `trailer:`",
        ),
        editor.line("Count only statuses", "count.status", "All", "Such as 401, 403 or 5xx."),
        when(editor.shows(matches!(&*algorithm, "" | "fixed_window"), "timezone"), || {
            editor.line("Time zone", "timezone", "UTC", "For a day, week or month.")
        }),
    ];
    let prefixes = ["burst", "cost", "count", "timezone"];
    vec![
        div("fields", main),
        editor.folded("Burst, cost, statuses and time zone", &prefixes, div("fields", more)),
    ]
}

fn refusal(editor: Editor, form: &Form) -> Vec<AnyView> {
    let usual_wait = if form.get("algorithm") == "leaky_bucket" { "1s" } else { "No wait" };
    let main = [
        editor.line("Wait up to", "max_delay", usual_wait, "For its turn: 500ms, 2s…"),
        editor.line("Then refuse with status", "response.status", "429", ""),
        editor.line("And ban for", "ban", "No ban", "30s, 15m, 1h…"),
    ];
    let header = |(index, (name, value)): (usize, &(String, String))| {
        let name = input("Reply header name", name, move |text| {
            editor.change(|form| form.reply_headers[index].0 = text)
        });
        let value = input("Reply header value", value, move |text| {
            editor.change(|form| form.reply_headers[index].1 = text)
        });
        let remove = move || editor.change(|form| _ = form.reply_headers.remove(index));
        let inputs =
            [name.placeholder("name").bare().line(), value.placeholder("value").bare().line()];
        div(
            "row tight",
            [div("parts grow", inputs), icon_button(Icon::Close, "Remove this header").on(remove)],
        )
    };
    let reply = [
        editor
            .input("Reply body", "response.body")
            .placeholder("The standard problem+json")
            .area(""),
        all(form.reply_headers.iter().enumerate().map(header).collect::<Vec<_>>()),
        editor.error_line("response.headers"),
        add_button("Add a header")
            .on(move || editor.change(|form| form.reply_headers.push(Default::default()))),
    ];
    let custom = editor
        .draft
        .with(|it| it.filled.has_any(&["response.body"]) || !it.filled.reply_headers.is_empty());
    vec![div("fields", main), folded("Custom reply", custom, div("stack close", reply))]
}
