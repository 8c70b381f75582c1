use std::{path::PathBuf, time::Duration};

use penstock_protocol::{api::PushedLoad, rules::Span};
use reqwest::Method;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{
    Exit,
    client::Connection,
    stop_signal,
    terminal::{Safe, note},
};
use crate::agent::{Sample, Sampler};

/// Push this host's CPU and memory use to the server, for adaptive rules
///
/// Run one on each upstream host, with a token of the role `agent`. It carries on while the server
/// is away.
#[derive(clap::Args)]
pub struct Args {
    /// The name that rules give as `adaptive.source`. Its load is the mean over its hosts
    source: String,
    /// Sample a cgroup v2 folder against its limits, instead of the host [default: this container's]
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = "/sys/fs/cgroup")]
    cgroup: Option<PathBuf>,
    /// Tells this host from the source's others [default: the host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// The time between samples, from 250ms to 5s
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    every: Duration,
    /// Push one sample and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    tokio::select! {
        () = stop => Ok(()),
        outcome = report(args) => outcome,
    }
}

async fn report(args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let mut sampler = Sampler::new(args.cgroup.as_deref())?;
    let host = args.host.or_else(|| sysinfo::System::host_name().ok()).unwrap_or_default();
    let mut ticks = interval_at(Instant::now() + args.every, args.every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut was_heard = None;
    loop {
        ticks.tick().await;
        let Sample { cpu, memory } = sampler.sample()?;
        let load = PushedLoad { host: host.clone(), cpu: Some(cpu), memory: Some(memory) };
        let request = client.request_item(Method::PUT, "/loads", &args.source).json(&load);
        let is_heard = match client.send(request).await {
            Ok(_) => true,
            // A wrong token or name will not get better.
            Err(error) if args.once || is_mistake(&error) => return Err(error),
            Err(error) if was_heard != Some(false) => {
                note(&format!(
                    "Will keep trying: {}",
                    Safe(&error.to_string().replace('\n', ". "))
                ));
                false
            }
            Err(_) => false,
        };
        if is_heard && was_heard != Some(true) {
            let (source, host) = (Safe(&args.source), Safe(&host));
            let (cpu, memory) = (100.0 * cpu, 100.0 * memory);
            note(&format!("Reporting {host} to {source}: CPU {cpu:.0}%, memory {memory:.0}%"));
        }
        if args.once {
            return Ok(());
        }
        was_heard = Some(is_heard);
    }
}

fn is_mistake(error: &anyhow::Error) -> bool {
    matches!(Exit::of(error), Some(Exit::Denied | Exit::Invalid | Exit::NotFound))
}

/// CPU use cannot be measured over less, and the server forgets a host after 10 seconds.
fn interval(text: &str) -> Result<Duration, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    let fits = (Span::from_millis(250)..=Span::from_secs(5)).contains(&span);
    fits.then(|| Duration::from_micros(span.as_micros())).ok_or("must be from 250ms to 5s".into())
}
