use std::{net::IpAddr, path::PathBuf};

use penstock_engine::{explain::explain, policy::Policy, rules::parse_either};
use penstock_protocol::{
    explain::{Explanation, Header, KeyExplanation, Probe, Reply, RuleExplanation},
    rules::Mode,
};

use super::{
    Exit,
    check::{read_text, show_problems},
    client::Connection,
    terminal::{FAINT, Output, STRONG, Safe, SafeLines, styled},
};

/// With more rules than this that do not apply, their reasons take `--all`.
const MOST_PASSED_OVER: usize = 20;

/// Show which rules a request meets, its keys and the reply. Nothing is sent or spent.
#[derive(clap::Args)]
#[command(override_usage = "penstock explain [OPTIONS] [METHOD] <URL or PATH>")]
pub struct Args {
    /// Such as `POST /login` or `https://api.example.com/search?q=1`
    #[arg(required = true, num_args = 1..=2, value_name = "REQUEST")]
    request: Vec<String>,
    /// A request header; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<Header>,
    /// The client's address, as Envoy works it out
    #[arg(long, default_value = "192.0.2.1")]
    ip: IpAddr,
    /// A verified claim; may be repeated
    #[arg(long, value_name = "CLAIM=VALUE", value_parser = claim)]
    jwt: Vec<(String, String)>,
    /// The identity in the client's certificate
    #[arg(long)]
    peer: Option<String>,
    /// The name of the Envoy route
    #[arg(long)]
    route: Option<String>,
    /// The group of the proxy [default: that of the file, or `default`]
    #[arg(long)]
    group: Option<String>,
    /// Use this rule file or filter configuration instead of the server's rules
    #[arg(short = 'f', long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Give the reason for every rule that does not apply, however many there are
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut probe = probe(&args)?;
    let explanation = match &args.rules {
        Some(path) => {
            let config = parse_either(&read_text(path)?)
                .map_err(|problems| Exit::Invalid.because(show_problems(path, &problems)))?;
            probe.group = args.group.clone().unwrap_or(config.group);
            explain(&config.file, &Policy::compile(&config.file, &probe.group), &probe, None)
        }
        None => args.connection.client()?.post("/explain", &probe).await?,
    };
    args.output.show(&explanation, || show(&probe, &explanation, args.all))
}

fn probe(args: &Args) -> anyhow::Result<Probe> {
    let mut probe = Probe {
        ip: Some(args.ip),
        peer: args.peer.clone(),
        route: args.route.clone(),
        ..Probe::default()
    };
    let target = match args.request.as_slice() {
        [method, target] => {
            probe.method = method.to_ascii_uppercase();
            target
        }
        words => &words.concat(),
    };
    // Split by hand, since a URL parser would resolve the very spellings that one asks about.
    let target = target.split('#').next().unwrap_or_default();
    if target.starts_with('/') {
        probe.path = target.to_owned();
    } else if let Some((_, rest)) = target.split_once("://") {
        let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        probe.host = host.to_owned();
        probe.path = format!("/{}", path.trim_prefix('/'));
    } else {
        let message = format!("`{target}` is no path or URL: start it with `/` or `https://`");
        return Err(Exit::Usage.because(message));
    }
    for header in &args.header {
        match header.name.as_str() {
            "host" => probe.host.clone_from(&header.value),
            _ => probe.headers.push(header.clone()),
        }
    }
    for (claim, value) in &args.jwt {
        probe.jwt.entry(claim.clone()).or_default().push(value.clone());
    }
    if let Some(group) = &args.group {
        probe.group.clone_from(group);
    }
    Ok(probe)
}

fn header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it like `x-api-key: abc`")?;
    Ok(Header { name: name.trim().to_ascii_lowercase(), value: value.trim().to_owned() })
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let (claim, value) = text.split_once('=').ok_or("write it like `plan=pro`")?;
    Ok((claim.to_owned(), value.to_owned()))
}

fn show(probe: &Probe, explanation: &Explanation, all: bool) -> String {
    let Probe { method, host, group, .. } = probe;
    let from = probe.ip.map(|ip| format!(" from {ip}")).unwrap_or_default();
    let request = format!("{method} {} at {host}{from}, in group {group}", explanation.path);
    let mut blocks = vec![Safe(&request).to_string()];

    let (applying, others): (Vec<_>, Vec<_>) = explanation.rules.iter().partition(|r| r.applies);
    blocks.extend(applying.iter().map(|rule| show_rule(rule)));
    if applying.is_empty() {
        blocks.push(styled(STRONG, "No rule applies."));
    }
    if others.len() > MOST_PASSED_OVER && !all {
        blocks.push(format!("{} rules do not apply; --all says why.", others.len()));
    } else if !others.is_empty() {
        let lines = others.iter().map(|RuleExplanation { name, reason, .. }| {
            styled(FAINT, Safe(&format!("{name} does not apply: {reason}")))
        });
        blocks.push(lines.collect::<Vec<_>>().join("\n"));
    }
    blocks.push(show_reply("", "A client that has used nothing", &explanation.reply));
    blocks.join("\n\n")
}

fn show_rule(rule: &RuleExplanation) -> String {
    let mode = if rule.mode == Mode::Shadow { ", in shadow" } else { "" };
    let mut lines = vec![styled(STRONG, format!("{} applies{mode}", Safe(&rule.name)))];
    if !rule.reason.is_empty() {
        lines.push(format!("  {}", Safe(&rule.reason)));
    }
    for KeyExplanation { label, fingerprint, limit, by_override, cost } in &rule.keys {
        let source = by_override.map(|index| format!(" (overrides[{index}])")).unwrap_or_default();
        lines.push(format!("  Key: {}", Safe(label)));
        lines.extend(fingerprint.map(|fingerprint| format!("    fingerprint {fingerprint}")));
        lines.push(format!("    limit {}{source}, cost {cost}", Safe(limit)));
    }
    lines.extend(rule.refusal.iter().map(|reply| show_reply("  ", "Over the limit, it", reply)));
    lines.join("\n")
}

fn show_reply(indent: &str, who: &str, reply: &Reply) -> String {
    let fate = match reply.status {
        200 if reply.body.is_empty() => "reaches the upstream".to_owned(),
        status => format!("gets {status}"),
    };
    let headers = reply.headers.iter().map(|Header { name, value }| format!("{name}: {value}"));
    let details = headers.chain(reply.body.lines().map(str::to_owned));
    let details: String = details.map(|line| format!("\n{indent}  {line}")).collect();
    format!("{indent}{who} {fate}{}", SafeLines(&details))
}
