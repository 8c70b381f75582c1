//! Asks proxies what a key has left. The question rides on a sync reply, and the answer on the
//! next report.

use std::{
    collections::{HashMap, HashSet},
    mem::DropGuard,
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
        // Whoever asked may go before the answers come.
        let _withdraw = DropGuard::new(id, |id| drop(self.open.lock().remove(&id)));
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
