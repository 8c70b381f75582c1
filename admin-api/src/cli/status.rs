use penstock_protocol::api::{Proxy, Session};
use serde_json::json;

use super::{
    Exit,
    client::Connection,
    clock::length,
    table::Table,
    terminal::{FAINT, Output, Safe, WARNING, counted, styled},
};

/// Show the server and its proxies, and what needs attention. Exits with 8 if anything does.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let session: Session = client.get("/session").await?;
    let proxies: Vec<Proxy> = client.get("/proxies").await?;
    let problems = problems(&session);
    let value = json!({ "server": session, "proxies": proxies, "problems": problems });
    args.output.show(&value, || {
        let warnings = problems.iter().map(|problem| styled(WARNING, Safe(problem)));
        let parts = [
            headline(&session),
            table(&proxies, session.now_ms),
            warnings.collect::<Vec<_>>().join("\n"),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    })?;
    problems.is_empty().ok_or_else(|| Exit::OutOfStep.because(""))
}

fn headline(session: &Session) -> String {
    let rules = match (session.revision.number, &session.rules_file) {
        (0, _) => "No rules are saved, so proxies apply their inline ones.".to_owned(),
        (number, Some(file)) => format!("Rules: revision {number}, from {}.", Safe(&file.path)),
        (number, None) => format!("Rules: revision {number}."),
    };
    let (version, name) = (Safe(&session.version), Safe(&session.name));
    format!("Penstock {version}. Your token: {name} ({}).\n{rules}", session.role)
}

fn table(proxies: &[Proxy], now_ms: u64) -> String {
    let mut table = Table::new(&["PROXY", "GROUP", "VERSION", ">REVISION", ">KEYS", "STATE"]);
    for proxy in proxies {
        let troubles = troubles(proxy, now_ms);
        let style = match (proxy.stale, troubles.is_empty()) {
            (true, _) => FAINT,
            (false, false) => WARNING,
            (false, true) => anstyle::Style::new(),
        };
        let revision = proxy.revision.as_ref().map(|revision| revision.number.to_string());
        let state = if troubles.is_empty() { "ok".to_owned() } else { troubles.join("; ") };
        let name = if proxy.node.is_empty() { &proxy.id } else { &proxy.node };
        let keys = format!("{} of {}", proxy.table.keys, proxy.table.max_keys);
        let revision = revision.as_deref().unwrap_or("inline");
        table.styled_row(style, &[name, &proxy.group, &proxy.version, revision, &keys, &state]);
    }
    table.render_or("")
}

fn troubles(proxy: &Proxy, now_ms: u64) -> Vec<String> {
    if proxy.stale {
        return vec![format!("silent for {}", length(now_ms.saturating_sub(proxy.last_seen_ms)))];
    }
    let behind = (!proxy.current).then(|| match &proxy.rejected {
        Some(refusal) => {
            format!("refused revision {}: {}", refusal.revision.number, refusal.reason)
        }
        None => "behind".to_owned(),
    });
    let flags = [(proxy.quota.breaker_open, "breaker open"), (proxy.forgetting, "forgetting keys")];
    let flags = flags.into_iter().filter(|(raised, _)| *raised).map(|(_, text)| text.to_owned());
    behind.into_iter().chain(flags).collect()
}

/// What needs attention, each with its fix. Stale proxies do not: every restart leaves one.
pub fn problems(session: &Session) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(error) = &session.storage_error {
        problems.push(format!("The database cannot be written, so edits fail: {error}"));
    }
    if let Some(file) = &session.rules_file
        && let Some(error) = &file.error
    {
        // The error is the first problem, less anything that a viewer may not see.
        let error = file.problems.first().map_or(error.clone(), ToString::to_string);
        problems.push(format!("{} is not in force: {error}", file.path));
        problems.extend(file.problems.iter().skip(1).map(|problem| format!("  {problem}")));
    }
    let fleet = &session.fleet;
    if fleet.live == 0 {
        problems.push(
            "No proxy is reporting. Check Envoy's log, its cluster for Penstock and its token."
                .into(),
        );
    }
    for (count, trouble) in [
        (
            fleet.rejecting,
            "refused the newest rules. Upgrade the filter, or run `penstock rollback`.",
        ),
        (fleet.behind.saturating_sub(fleet.rejecting), "not yet on the newest rules."),
        (fleet.breakers_open, "cannot use the quota service, so fleet rules follow `on_outage`."),
        (fleet.forgetting, "forgot live keys in the last minute. Raise `max_keys`."),
    ] {
        if count > 0 {
            problems.push(format!("{} {trouble}", counted(count, "proxy", "proxies")));
        }
    }
    problems
}
