use std::{
    env,
    io::{self, IsTerminal},
    net::Ipv4Addr,
};

use penstock_protocol::api::Role;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::{stop_signal, terminal::print};
use crate::server::{self, Options, Server};

/// Run the admin API, the dashboard and the quota service
///
/// Tokens come from PENSTOCK_ADMIN_TOKEN and PENSTOCK_PROXY_TOKEN, or are made on the first start
/// and kept in the data folder. PENSTOCK_VIEWER_TOKEN adds a read-only one, for Prometheus.
#[derive(clap::Args)]
pub struct Args {
    /// How to write the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", env = "PENSTOCK_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// What to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "PENSTOCK_LOG", default_value = "info")]
    log: tracing::Level,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    start_logging(args.log_format, args.log);
    // Each proxy holds connections open, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let token = |role| env::var(server::variable(role)).ok();
    let options = Options {
        admin_token: token(Role::Admin),
        proxy_token: token(Role::Proxy),
        viewer_token: token(Role::Viewer),
        ..args.options
    };
    let (tls, quota_only) = (options.tls_cert.is_some(), options.quota_only);

    let stop = stop_signal()?;
    // Caught, it becomes a failed write instead of the end of the process.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let server = Server::start(options).await?;
    if !quota_only {
        print(&greeting(&server, tls))?;
    }
    stop.await;
    server.stop().await;
    Ok(())
}

/// Output often ends up in a log, so it never holds a token. The link's code is printed only for a
/// person at a terminal, or for one who has no token of their own to sign in with.
fn greeting(server: &Server, tls: bool) -> String {
    let mut address = server.address();
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let url = format!("{}://{address}/", if tls { "https" } else { "http" });
    let wants_code = io::stdout().is_terminal() || server.token_file(Role::Admin).is_some();
    let mut lines = match wants_code.then(|| server.sign_in_code()).flatten() {
        Some(code) => {
            format!(
                "Dashboard: {url}#token={code}\n  (this link signs you in once, within an hour)"
            )
        }
        None => format!("Dashboard: {url}\n  (sign in with {})", server::variable(Role::Admin)),
    };
    for (role, title) in [(Role::Admin, "Admin"), (Role::Proxy, "Proxy")] {
        if let Some(file) = server.token_file(role) {
            lines += &format!("\n{title} token: in {}", file.display());
        }
    }
    lines
}

/// Libraries stay at `warn`: below that they log headers, and so tokens.
fn start_logging(format: LogFormat, level: tracing::Level) {
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("warn,penstock={level}")))
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false)
        .with_writer(io::stderr);
    match format {
        LogFormat::Text => logger.init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}
