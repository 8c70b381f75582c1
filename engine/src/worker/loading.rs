//! How the server's rules reach every worker of a proxy.

use super::{Effect, FAST_TICK, Host, InForce, Worker};
use crate::{
    policy::{
        Policy,
        loader::{self, Compiled, Loader},
    },
    rules,
    shared::{self, Kind},
    time::Micros,
};

/// A fast tick comes late, and a step takes time itself.
const STEP_TIME: Micros = 6 * FAST_TICK;

#[derive(Default)]
pub struct Loading {
    /// The newest edition that this worker has begun on.
    edition: u64,
    loader: Option<Loader>,
    compiled: Compiled,
}

impl Loading {
    pub fn is_under_way(&self) -> bool {
        self.loader.is_some()
    }
}

impl<H: Host> Worker<H> {
    /// Checks the rules, applies them, and leaves them for the other workers as the next edition.
    /// Returns how long those may take to compile them.
    pub(super) fn share_rules(&mut self, json: &str) -> Result<Micros, String> {
        let file = rules::parse(json).map_err(|problems| problems.to_string())?;
        let policy = Policy::compile(&file, &self.group);
        drop(file);
        let pieces = loader::cut(json).ok_or("they are not in the form that a server writes")?;
        shared::update_bytes(&self.host, &self.record(Kind::Rules), |_| (Some(pieces.clone()), ()));
        self.loading = Loading { edition: self.control.rules_edition + 1, ..Loading::default() };
        self.enforce(policy);
        Ok(Loader::steps(&pieces) as u64 * STEP_TIME)
    }

    /// Works on the shared rules, if they are newer than those in force. An edition is finished
    /// before the next is begun, so that frequent edits cannot keep all of them out.
    pub(super) fn load_rules_a_step(&mut self) {
        // A filter without a link keeps to its own rules, whatever others in its group are sent.
        let is_behind = self.admin.is_some() && self.loading.edition != self.control.rules_edition;
        if is_behind && self.loading.loader.is_none() {
            self.loading.edition = self.control.rules_edition;
            let pieces = self.host.get(&self.record(Kind::Rules));
            self.loading.loader = pieces.map(|(pieces, _)| Loader::new(pieces));
        }
        let Some(mut loader) = self.loading.loader.take() else { return };
        match loader.step(&self.group, &self.loading.compiled) {
            Ok(true) => self.loading.loader = Some(loader),
            Ok(false) => {
                let policy;
                (policy, self.loading.compiled) = loader.finish();
                self.enforce(policy);
            }
            // Another build of the filter, overlapping with this one, has accepted them.
            Err(reason) => self
                .effects
                .push_back(Effect::Warn(format!("keeping the last good rules: {reason}"))),
        }
    }

    /// For a new worker's first request, or a reset, which rules still being compiled would miss.
    pub(super) fn load_rules_at_once(&mut self) {
        self.load_rules_a_step();
        while self.loading.is_under_way() {
            self.load_rules_a_step();
        }
    }

    fn enforce(&mut self, policy: Policy) {
        self.rules = InForce::new(policy, &self.group, &self.rules.monitors);
        self.refusals.clear();
    }
}
