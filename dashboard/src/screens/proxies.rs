//! The Envoys that report, or how to connect the first.

use leptos::prelude::*;
use penstock_protocol::api::Proxy;

use super::shared::*;
use crate::{
    app::{
        api, app,
        poll::{Pace, Polled, poll},
        toast,
    },
    browser,
    kit::*,
    model::{
        format::{ago, counted, duration, share, total},
        traffic::requests,
    },
};

const NEW_ENVOY: &str = "\
penstock filter --out penstock.wasm
penstock envoy-config --server 127.0.0.1:8070 --upstream 127.0.0.1:8080 > envoy.yaml
PENSTOCK_PROXY_TOKEN=… envoy -c envoy.yaml";

const EXISTING_ENVOY: &str = include_str!("../../../envoy/snippet.yaml");

pub fn screen() -> AnyView {
    let proxies: Polled<Vec<Proxy>> = poll(Pace::Always, || api::get("/proxies"));
    let body = live(move || match proxies.read().as_deref() {
        None => loading(),
        Some([]) => {
            let detail = "A proxy appears here a second after it starts. It calls this server; nothing dials Envoy.";
            all([notice(Level::Info, "Waiting for the first report", detail, Vec::new()), steps()])
        }
        Some(proxies) => div("stack", [list(proxies), folded("Add a proxy", false, steps())]),
    });
    let notices = live(|| div("stack close", fleet_notices(Vec::new)));
    page(vec![title("Proxies")], Vec::new(), vec![notices, body])
}

fn steps() -> AnyView {
    let snippet = |name, advice, source: &'static str| {
        let copy = button("Copy").icon(Icon::Copy).class("compact").on(move || {
            toast::done(if browser::copy(source) {
                "Copied"
            } else {
                "Select the text to copy it"
            });
        });
        card(
            name,
            vec![copy],
            div("padded stack close snippet", [message("muted", advice), listing(source)]),
        )
    };
    let new = "Give the addresses of this server and of your service. Start Envoy with the proxy token \
               that `penstock serve` made or was given.";
    let existing = "Write `penstock.wasm` and set the token as above, and give the cluster this \
                    server's address. For Istio and Envoy Gateway, see `penstock envoy-config --help`.";
    let ways = [
        snippet("Start a new Envoy", new, NEW_ENVOY),
        snippet("Or add it to yours", existing, EXISTING_ENVOY),
    ];
    div("stack steps", ways)
}

/// The worst thing about a proxy, ranked so that those in trouble come first.
fn state(proxy: &Proxy) -> (u8, Class, &'static str) {
    match proxy {
        Proxy { stale: true, .. } => (3, "orange", "Stale"),
        Proxy { rejected: Some(_), current: false, .. } => (0, "red", "Refused rules"),
        _ if proxy.quota.breaker_open => (1, "red", "Breaker open"),
        Proxy { forgetting: true, .. } => (2, "orange", "Forgetting keys"),
        Proxy { current: false, .. } => (4, "blue", "Updating"),
        _ => (5, "teal", "Healthy"),
    }
}

fn list(proxies: &[Proxy]) -> AnyView {
    let wanted = search_test();
    let words = |proxy: &Proxy| {
        format!("{} {} {} {}", proxy.node, proxy.group, proxy.version, state(proxy).2)
            .to_lowercase()
    };
    let mut found: Vec<_> = proxies.iter().filter(|proxy| wanted(&words(proxy))).collect();
    found.sort_by_key(|proxy| (state(proxy).0, &proxy.group, &proxy.node));
    let columns = [
        ("Proxy", ""),
        ("State", "w-state"),
        ("Revision", "number wide"),
        ("Last report", "number w-m wide"),
        ("Requests", "number w-m roomy"),
        ("Keys in the table", "trend w-l wide"),
        ("Version", "number roomy"),
    ];
    let (shown, pager) = paged(&found);
    let table = match shown {
        [] => empty("Nothing found", "No proxy fits the search.", Vec::new()),
        _ => table("Proxies", &columns, shown.iter().map(|proxy| row(proxy)).collect()),
    };
    let summary =
        format!("{} reporting", counted(app().fleet.read().live as usize, "proxy", "proxies"));
    all([
        div("row", [search_box("Search proxies"), text("muted", &summary)]),
        div("card", [table, pager]),
    ])
}

fn row(proxy: &Proxy) -> Vec<AnyView> {
    let (now, table, (_, tone, state)) = (app().now(), &proxy.table, state(proxy));
    let known_for = duration(proxy.last_seen_ms.saturating_sub(proxy.first_seen_ms));
    let rejection =
        proxy.rejected.as_ref().filter(|_| !proxy.current).map_or_else(nothing, |rejected| {
            message(
                "error",
                &format!("Refused revision {}: {}", rejected.revision.number, rejected.reason),
            )
        });
    let revision = proxy.revision.as_ref().map_or("inline".to_owned(), |it| it.number.to_string());
    let last_report = ago(now.saturating_sub(proxy.last_seen_ms));
    let name = [
        clipped("strong", if proxy.node.is_empty() { &proxy.id } else { &proxy.node }),
        clipped("muted small", &format!("Group {} · seen for {known_for}", proxy.group)),
        clipped("muted small narrow", &format!("Revision {revision} · {last_report}")),
        rejection,
    ];
    let mut keys = format!("{} of {}", total(table.keys), total(table.max_keys));
    if table.forgotten > 0 {
        keys += &format!(" · {} forgotten", total(table.forgotten));
    }
    let fill =
        meter(if proxy.forgetting { "orange" } else { "blue" }, share(table.keys, table.max_keys));
    vec![
        div("", name),
        badge(tone, state),
        text("", &revision),
        text("muted", &last_report),
        count("", requests(&proxy.requests)),
        div("", [clipped("muted small", &keys), fill]),
        clipped("muted", &proxy.version),
    ]
}
