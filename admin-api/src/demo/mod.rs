//! `penstock demo`: the whole product on loopback, with something to look at.

mod envoy;
mod traffic;
mod upstream;

use std::{
    fs,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Parser;
use futures_util::future::select_all;
use penstock_protocol::api::{self, Proxy};
use reqwest::Client;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{access::random_hex, assets, cli::stop_signal, generate, server};
use envoy::Envoy;

/// Try Penstock: two Envoys, the server and sample traffic, all on this machine
#[derive(clap::Args)]
pub struct Args {
    /// The port of the dashboard and the API
    #[arg(long, value_name = "PORT", default_value_t = 8070, value_parser = port())]
    dashboard_port: u16,
    /// One Envoy runs on each
    #[arg(long, value_name = "PORT,PORT", default_value = "10000,10001", value_parser = port())]
    #[arg(value_delimiter = ',')]
    envoy_ports: Vec<u16>,
    /// The Envoy to run
    #[arg(long, value_name = "FILE", env = "ENVOY_BIN", default_value = "envoy")]
    envoy: PathBuf,
    /// Send no sample traffic
    #[arg(long)]
    no_traffic: bool,
}

fn port() -> impl clap::builder::TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..)
}

/// Where the parts of a running demo are.
struct Places {
    server: SocketAddr,
    proxies: Vec<SocketAddr>,
    upstream: SocketAddr,
    admin_token: String,
    proxy_token: String,
}

pub async fn run(args: Args) -> Result<()> {
    // Before anything starts, so that no signal can skip the clearing up.
    let (stop, mut hangup) = (stop_signal()?, signal(SignalKind::hangup())?);
    envoy::require(&args.envoy).await?;
    require_free_ports(&args).await?;

    let folder = tempfile::Builder::new().prefix("penstock-demo-").tempdir()?;
    let upstream = TcpListener::bind(loopback(0)).await?;
    let places = Places {
        server: loopback(args.dashboard_port),
        proxies: args.envoy_ports.iter().copied().map(loopback).collect(),
        upstream: upstream.local_addr()?,
        admin_token: random_hex::<16>(),
        proxy_token: random_hex::<16>(),
    };
    eprintln!("Starting the server and Envoy...");
    let server = server::Server::start(server::Options {
        listen: places.server,
        data: folder.path().join("data"),
        admin_token: Some(places.admin_token.clone()),
        proxy_token: Some(places.proxy_token.clone()),
        ..Default::default()
    })
    .await?;
    let mut envoys = start_envoys(&args.envoy, folder.path(), &places)?;

    let outcome = tokio::select! {
        () = stop => Ok(()),
        _ = hangup.recv() => Ok(()),
        (error, ..) = select_all(envoys.iter_mut().map(|envoy| Box::pin(envoy.failure()))) => Err(error),
        served = upstream::serve(upstream) => served.context("the sample service failed"),
        shown = show(&places, args.no_traffic) => shown,
    };
    for envoy in envoys {
        envoy.stop().await?;
    }
    server.stop().await;
    outcome
}

fn start_envoys(program: &Path, folder: &Path, places: &Places) -> Result<Vec<Envoy>> {
    let module = folder.join(generate::MODULE_FILE);
    fs::write(&module, assets::FILTER)?;
    let start = |(index, address): (usize, &SocketAddr)| {
        let config = generate::render(&generate::Args::try_parse_from([
            "envoy-config",
            "--trusted-hops=1",
            "--envoy-admin=127.0.0.1:0",
            &format!("--listen={address}"),
            &format!("--server={}", places.server),
            &format!("--upstream={}", places.upstream),
            &format!("--filter={}", module.display()),
        ])?)?;
        Envoy::start(program, folder, &format!("envoy-{}", index + 1), &config, &places.proxy_token)
    };
    places.proxies.iter().enumerate().map(start).collect()
}

/// Finishes only by failing.
async fn show(places: &Places, is_quiet: bool) -> Result<()> {
    let client = Client::builder().no_proxy().build()?;
    let url = |path| format!("http://{}{}{path}", places.server, api::BASE);
    let save = client.put(url("/rules")).body(include_str!("rules.yaml"));
    save.bearer_auth(&places.admin_token).send().await?.error_for_status()?;
    loop {
        let list = client.get(url("/proxies")).bearer_auth(&places.admin_token);
        let proxies: Vec<Proxy> = list.send().await?.error_for_status()?.json().await?;
        if proxies.iter().filter(|proxy| proxy.current).count() == places.proxies.len() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    for proxy in &places.proxies {
        while client.get(format!("http://{proxy}/health")).send().await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    write!(
        io::stdout(),
        include_str!("welcome.txt"),
        server = places.server,
        token = places.admin_token,
        proxy = places.proxies[0],
    )?;
    if is_quiet { std::future::pending().await } else { traffic::send(&places.proxies).await }
}

/// Envoy would share a port with another Envoy, and say nothing.
async fn require_free_ports(args: &Args) -> Result<()> {
    let envoy_ports = args.envoy_ports.iter().map(|port| (*port, "--envoy-ports"));
    let mut held = Vec::new();
    for (port, flag) in envoy_ports.chain([(args.dashboard_port, "--dashboard-port")]) {
        held.push(TcpListener::bind(loopback(port)).await.with_context(|| {
            format!("cannot use port {port}. Stop whatever has it, or choose another with {flag}")
        })?);
    }
    Ok(())
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}
