//! Traffic that goes on in the background while a test does something to Envoy.

use std::{
    ops::AddAssign,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use reqwest::RequestBuilder;
use tokio::{task::JoinSet, time::sleep};

use crate::{Fetch, Tally, wait_until};

/// A request that goes unanswered fails the test.
pub struct Load {
    clients: JoinSet<Tally>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    sent: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Load {
    /// Each client sends one request after another, with a short pause. `request` gets their number.
    pub fn start(
        clients: usize,
        request: impl Fn(usize) -> RequestBuilder + Clone + Send + 'static,
    ) -> Self {
        let progress = Arc::<Progress>::default();
        let client = |_| {
            let (progress, request) = (progress.clone(), request.clone());
            async move {
                let mut tally = Tally::default();
                while !progress.is_stopped.load(Ordering::SeqCst) {
                    let status = request(progress.sent.fetch_add(1, Ordering::SeqCst)).status();
                    tally += status.await;
                    sleep(Duration::from_millis(10)).await;
                }
                tally
            }
        };
        Self { clients: (0..clients).map(client).collect(), progress }
    }

    pub fn sent(&self) -> usize {
        self.progress.sent.load(Ordering::SeqCst)
    }

    pub async fn wait_for_more(&self, requests: usize) {
        let goal = self.sent() + requests;
        wait_until("the traffic to go on", async || self.sent() >= goal).await;
    }

    /// Lets the requests in flight finish.
    pub async fn stop(self) -> Tally {
        self.progress.is_stopped.store(true, Ordering::SeqCst);
        let mut all = Tally::default();
        for tally in self.clients.join_all().await {
            all += tally;
        }
        all
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        for (status, count) in more.0 {
            *self.0.entry(status).or_default() += count;
        }
    }
}

/// One more response with this status.
impl AddAssign<u16> for Tally {
    fn add_assign(&mut self, status: u16) {
        *self.0.entry(status).or_default() += 1;
    }
}
