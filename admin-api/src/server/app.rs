//! What the routes share.

use std::{ops::Deref, sync::Arc};

use parking_lot::Mutex;
use penstock_protocol::{Fingerprint, quota::Quota, rules::Rule};
use tokio::sync::watch;

use crate::{
    access::Access,
    bans::Bans,
    db::Db,
    loads::Loads,
    lookups::Lookups,
    quota,
    rulebook::{Edition, Rulebook},
    traffic::Traffic,
};

#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    pub core: Core,
    pub db: Arc<Db>,
    pub rules: Rulebook,
    pub traffic: Traffic,
    pub bans: Bans,
    pub lookups: Lookups,
    pub loads: Mutex<Loads>,
    pub changes: Changes,
    /// Tells proxies that the server has restarted.
    pub run: u64,
}

/// All that a quota replica has.
#[derive(Clone)]
pub struct Core {
    pub access: Arc<Access>,
    pub quota: quota::Service,
    pub tls: bool,
    /// A proxy cannot show an error to anyone, so the log must.
    pub refused_proxies: Arc<quota::ThrottledLog>,
}

impl App {
    /// Blocks on the database.
    pub(super) fn load(core: Core, db: Db) -> anyhow::Result<Self> {
        let (db, changes) = (Arc::new(db), Changes::default());
        core.access.load(&db)?;
        Ok(Self(Arc::new(Parts {
            core,
            rules: Rulebook::load(db.clone(), changes.clone())?,
            traffic: Traffic::load(db.clone())?,
            bans: Bans::load(db.clone(), changes.clone())?,
            lookups: Lookups::new(changes.clone()),
            loads: Mutex::default(),
            run: random_id(),
            db,
            changes,
        })))
    }

    /// [`Edition::quota_for`], off the async threads.
    pub async fn quota_for(
        &self,
        edition: &Arc<Edition>,
        rule: &Rule,
        key: Fingerprint,
    ) -> Option<Quota> {
        let (edition, name) = (edition.clone(), rule.name.clone());
        self.blocking(move |app| edition.quota_for(&name, key, app.db.secret)).await
    }

    /// [`blocking`], with the app.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let app = self.clone();
        blocking(move || work(&app)).await
    }
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl AsRef<Core> for App {
    fn as_ref(&self) -> &Core {
        &self.core
    }
}

impl AsRef<Self> for Core {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Wakes the sync calls that are being held. The value says whether the server is stopping.
#[derive(Clone, Default)]
pub struct Changes(watch::Sender<bool>);

impl Changes {
    pub fn announce(&self) {
        self.0.send_modify(|_| {});
    }

    pub fn announce_stop(&self) {
        self.0.send_replace(true);
    }

    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.0.subscribe()
    }
}

/// Runs `work` off the async threads. It runs to its end even if the caller goes away, so a change
/// that reaches the disk also reaches memory.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}

pub fn now_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond().max(1).unsigned_abs()
}

/// Not secret, and exact in any JSON reader.
pub fn random_id() -> u64 {
    fastrand::u64(1..1 << 53)
}
