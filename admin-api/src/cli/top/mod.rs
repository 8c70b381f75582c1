//! Who is being limited, and by which rule.

mod live;
mod view;

use std::io::{self, IsTerminal};

use anyhow::Context;
use penstock_protocol::{
    api::{Activity, KeyOrder, KeysQuery, RangeQuery, Series, Session, TopKeys},
    rules::Span,
    sync::Counts,
};
use reqwest::Method;
use serde::Serialize;

use super::{
    client::{Client, Connection},
    clock::millis,
    terminal::Output,
};

/// The totals are averaged over this long, so that they follow the traffic without flickering.
const TOTALS_RANGE_MS: u64 = 5_000;
const TREND_POINTS: u32 = 20;

/// Watch the busiest rules and clients, live.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Print once and stop, as happens with --json or into a pipe
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
struct Selection {
    /// Only this rule
    rule: Option<String>,
    /// Only proxies of this group
    #[arg(long)]
    group: Option<String>,
    /// How far back to look: up to 30 days for rules, and a day for keys
    #[arg(long, value_name = "TIME", default_value = "1m")]
    last: Span,
    /// What to rank by
    #[arg(long, value_enum, default_value_t = Sort::Requests)]
    sort: Sort,
    /// The most rules, and the most keys, to show
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=500))]
    limit: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Sort {
    Requests,
    Refused,
    Peak,
}

#[derive(Serialize)]
struct Snapshot {
    server: Session,
    /// The last few seconds.
    totals: Series<Counts>,
    activity: Activity,
    #[serde(flatten)]
    top: TopKeys,
}

pub async fn run(Args { selection, once, output, connection }: Args) -> anyhow::Result<()> {
    let client = connection.client()?;
    if let Some(rule) = &selection.rule {
        // A mistyped name would look like a rule without traffic.
        let request = client.request_item(Method::GET, "/rules", rule);
        client.send(request).await.with_context(|| format!("cannot watch {rule}"))?;
    }
    let snapshot = Snapshot::fetch(&client, &selection).await?;
    if once || output.json || !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return output.show(&snapshot, || view::render(&snapshot, &selection, None));
    }
    live::watch(&client, selection, snapshot).await
}

impl Snapshot {
    async fn fetch(client: &Client, selection: &Selection) -> anyhow::Result<Self> {
        let Selection { rule, group, last, sort, limit } = selection.clone();
        let range_ms = Some(millis(last));
        let order = match sort {
            Sort::Requests => KeyOrder::Requests,
            Sort::Refused => KeyOrder::Refused,
            Sort::Peak => KeyOrder::Peak,
        };
        let scope = RangeQuery { rule: rule.clone(), group: group.clone(), ..Default::default() };
        let totals = RangeQuery { range_ms: Some(TOTALS_RANGE_MS), ..scope.clone() };
        let activity = RangeQuery { range_ms, points: Some(TREND_POINTS), ..scope };
        let keys = KeysQuery { range_ms, rule, group, order, limit: Some(limit) };
        let (server, totals, mut activity, top): (_, _, Activity, _) = tokio::try_join!(
            client.get("/session"),
            client.query("/series", &totals),
            client.query("/activity", &activity),
            client.query("/keys", &keys),
        )?;
        let chosen = |name: &String| keys.rule.as_ref().is_none_or(|rule| rule == name);
        activity.rules.retain(|rule| !rule.matched.is_empty() && chosen(&rule.name));
        if sort == Sort::Refused {
            activity.rules.sort_by_key(|rule| std::cmp::Reverse(rule.refused.iter().sum::<u64>()));
        }
        activity.rules.truncate(limit as usize);
        Ok(Self { server, totals, activity, top })
    }
}
