//! Starts and stops the admin API.

mod app;
mod folder;
mod listener;
mod options;

use std::{
    io,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use axum_server::Handle;
use penstock_protocol::api::Role;
use tokio::task::{JoinHandle, JoinSet};

pub use self::{
    app::{App, Changes, Core, blocking, now_ms, random_id},
    folder::{UNFINISHED_FILE, private_file, write_whole},
    options::Options,
};
use self::{folder::Folder, listener::Listener};
use crate::{
    access::Access,
    http, quota,
    rulebook::watch::{self, Watcher},
};

/// What a crash loses of the counts, the proxies' next reports bring back.
const CHECKPOINT_SECONDS: u64 = 10;
const EXPIRY_SECONDS: u64 = 60;
const GRACE: Duration = Duration::from_secs(5);
/// For a server that other machines can reach.
const SHORTEST_TOKEN: usize = 16;

pub struct Server {
    address: SocketAddr,
    core: Core,
    app: Option<App>,
    tokens: Vec<BuiltIn>,
    handle: Handle<SocketAddr>,
    serving: JoinHandle<io::Result<()>>,
    chores: JoinSet<()>,
    _folder: Option<Folder>,
}

struct BuiltIn {
    role: Role,
    secret: String,
    /// Where the server keeps it, if it was not given one.
    file: Option<PathBuf>,
}

impl Server {
    /// Returns once it is listening.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let listener = Listener::bind(&options).await?;
        let folder = (!options.quota_only).then(|| Folder::open(&options.data)).transpose()?;
        let tokens = built_in_tokens(&options, folder.as_ref())?;
        let access = Arc::new(Access::default());
        for BuiltIn { role, secret, file } in &tokens {
            let origin = file.as_ref().map_or(variable(*role), |file| file.display().to_string());
            access.add_built_in(*role, secret, &origin, now_ms())?;
        }
        let db = folder.as_ref().map(Folder::open_database).transpose()?;
        let quota = quota::Service::open(&options.quota, &options.data).await?;
        let tls = options.tls_cert.is_some();
        let core = Core { access, quota, tls, refused_proxies: Arc::default() };

        let mut chores = JoinSet::new();
        let mut app = None;
        if let Some(db) = db {
            let core = core.clone();
            let loaded = blocking(move || App::load(core, db)).await?;
            if let Some(path) = options.rules {
                let watcher = loaded.blocking(move |app| Watcher::start(&path, &app.rules)).await?;
                chores.spawn(watch_rules(loaded.clone(), watcher));
            }
            chores.spawn(keep_books(loaded.clone()));
            app = Some(loaded);
        }

        let router = app.clone().map_or_else(|| http::replica(core.clone()), http::router);
        let (address, handle) = (listener.address, Handle::new());
        let serving = tokio::spawn(listener.serve(router, handle.clone()));
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
        Ok(Self { address, core, app, tokens, handle, serving, chores, _folder: folder })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where the server keeps a token that it made itself.
    pub fn token_file(&self, role: Role) -> Option<&PathBuf> {
        self.tokens.iter().find(|token| token.role == role)?.file.as_ref()
    }

    /// For a link that signs a browser in as the admin.
    pub fn sign_in_code(&self) -> Option<String> {
        let admin = self.tokens.iter().find(|token| token.role == Role::Admin)?;
        Some(self.core.access.issue_link(&admin.secret, now_ms()))
    }

    /// Finishes the calls in progress, then saves the counts.
    pub async fn stop(mut self) {
        self.handle.graceful_shutdown(Some(GRACE));
        self.app.iter().for_each(|app| app.changes.announce_stop());
        if let Ok(Err(error)) = self.serving.await {
            tracing::error!(%error, "the listener failed");
        }
        self.chores.shutdown().await;
        if let Some(app) = &self.app {
            app.traffic.shut_down().await;
        }
        self.core.quota.shutdown().await;
        tracing::info!("stopped");
    }
}

pub fn variable(role: Role) -> String {
    format!("PENSTOCK_{}_TOKEN", role.to_string().to_uppercase())
}

fn built_in_tokens(options: &Options, folder: Option<&Folder>) -> anyhow::Result<Vec<BuiltIn>> {
    let given = [
        (Role::Admin, &options.admin_token),
        (Role::Proxy, &options.proxy_token),
        (Role::Viewer, &options.viewer_token),
    ];
    let mut tokens = Vec::new();
    for (role, given) in given {
        let variable = variable(role);
        // Secrets that come from files often end in a line break, and unset ones arrive empty.
        match (given.as_deref().map(str::trim).filter(|token| !token.is_empty()), role) {
            (Some(secret), _) => {
                ensure!(
                    secret.bytes().all(|byte| byte.is_ascii_graphic()),
                    "{variable} must be ASCII without spaces, so that it fits in a header"
                );
                ensure!(
                    secret.len() >= SHORTEST_TOKEN || options.listen.ip().is_loopback(),
                    "{variable} needs at least {SHORTEST_TOKEN} characters, since other machines \
                     can reach {}; `openssl rand -hex 24` makes a good one",
                    options.listen
                );
                tokens.push(BuiltIn { role, secret: secret.to_owned(), file: None });
            }
            (None, Role::Viewer) => {}
            (None, Role::Admin) if options.quota_only => {}
            (None, _) => {
                let folder = folder.with_context(|| format!("--quota-only needs {variable}"))?;
                let file = Some(folder.token_file(role));
                tokens.push(BuiltIn { role, secret: folder.token(role)?, file });
            }
        }
    }
    Ok(tokens)
}

async fn watch_rules(app: App, mut watcher: Watcher) {
    loop {
        tokio::time::sleep(watch::POLL).await;
        let poll = move |app: &App| {
            watcher.poll(&app.rules, Instant::now());
            watcher
        };
        watcher = app.blocking(poll).await;
    }
}

async fn keep_books(app: App) {
    for second in 0..=u64::MAX {
        let edition = app.rules.current();
        let tidy = app.traffic.with(move |ledger, now_ms| {
            ledger.count_live(now_ms);
            if second.is_multiple_of(EXPIRY_SECONDS) {
                ledger.expire(now_ms, |rule| edition.rule(rule).is_some());
            }
        });
        tidy.await;
        if second.is_multiple_of(CHECKPOINT_SECONDS) {
            app.traffic.save(|_, _| ()).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
