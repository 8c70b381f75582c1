//! Asks proxies what a key has left. The question rides on a sync reply, and the answer on the
//! next report.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use parking_lot::Mutex;
use penstock_protocol::sync::{Balance, Lookup, Target};
use tokio::sync::{Semaphore, mpsc};

use crate::{
    server::{Changes, random_id},
    traffic::ProxyId,
};

const PATIENCE: Duration = Duration::from_millis(2_500);
/// Further lookups wait for their turn.
const AT_ONCE: usize = 32;

pub struct Lookups {
    open: Mutex<HashMap<u64, Question>>,
    turns: Semaphore,
    changes: Changes,
}

struct Question {
    target: Target,
    unasked: HashSet<ProxyId>,
    unanswered: HashSet<ProxyId>,
    answers: mpsc::UnboundedSender<(ProxyId, Balance)>,
}

/// Withdraws the question even if whoever asked has gone.
struct Withdraw<'a>(&'a Lookups, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

impl Lookups {
    pub fn new(changes: Changes) -> Self {
        Self { open: Mutex::default(), turns: Semaphore::new(AT_ONCE), changes }
    }

    /// The answers of those `proxies` that gave one in time.
    pub async fn ask(&self, target: Target, proxies: HashSet<ProxyId>) -> Vec<(ProxyId, Balance)> {
        let _turn = self.turns.acquire().await;
        let (id, expected) = (random_id(), proxies.len());
        let (answers, mut inbox) = mpsc::unbounded_channel();
        let question = Question { target, unasked: proxies.clone(), unanswered: proxies, answers };
        self.open.lock().insert(id, question);
        let _withdraw = Withdraw(self, id);
        self.changes.announce();

        let mut received = Vec::new();
        let gather = async {
            while received.len() < expected && inbox.recv_many(&mut received, expected).await > 0 {}
        };
        let _in_time = tokio::time::timeout(PATIENCE, gather).await;
        received
    }

    /// The questions that this proxy has yet to be sent.
    pub fn take_for(&self, proxy: &ProxyId) -> Vec<Lookup> {
        let mut open = self.open.lock();
        let due = open.iter_mut().filter_map(|(&id, question)| {
            question.unasked.remove(proxy).then(|| Lookup { id, target: question.target.clone() })
        });
        due.collect()
    }

    pub fn answer(&self, proxy: &ProxyId, balances: &[Balance]) {
        let mut open = self.open.lock();
        for balance in balances {
            if let Some(question) = open.get_mut(&balance.id)
                && let Some(proxy) = question.unanswered.take(proxy)
            {
                let _still_wanted = question.answers.send((proxy, *balance));
            }
        }
    }
}
