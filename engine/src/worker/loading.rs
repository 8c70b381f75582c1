//! How the server's rules reach every worker of a proxy.

use penstock_protocol::sync::Revision;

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
    /// The server's rules that this worker applies. None: its inline ones.
    pub revision: Option<Revision>,
    /// The newest edition that this worker has begun on.
    edition: u64,
    under_way: Option<(Revision, Loader)>,
    compiled: Compiled,
}

impl<H: Host> Worker<H> {
    /// Checks the rules, applies them, and leaves them for the other workers as the next edition.
    /// Returns how long those may take to compile them.
    pub(super) fn share_rules(
        &mut self,
        revision: &Revision,
        json: &str,
    ) -> Result<Micros, String> {
        let file = rules::parse(json).map_err(|problems| problems.to_string())?;
        let policy = Policy::compile(&file, &self.group);
        drop(file);
        let pieces = loader::cut(json).ok_or("they are not in the form that a server writes")?;
        // The revision goes in the same record, so that no race can pair it with other rules.
        let head = postcard::to_allocvec(revision).unwrap_or_default();
        let write = |_: &[u8]| (Some([head.as_slice(), &pieces].concat()), ());
        shared::update_bytes(&self.host, &self.record(Kind::Rules), write);
        self.loading = Loading { edition: self.control.rules_edition + 1, ..Loading::default() };
        self.enforce(revision.clone(), policy);
        Ok(Loader::steps(&pieces) as u64 * STEP_TIME)
    }

    /// Whether there are shared rules that this worker has yet to compile.
    pub(super) fn is_loading(&self) -> bool {
        // A filter without a link keeps to its own rules, whatever others in its group are sent.
        self.loading.under_way.is_some()
            || (self.admin.is_some() && self.loading.edition != self.control.rules_edition)
    }

    /// An edition is finished before the next is begun, so that frequent edits cannot keep all of
    /// them out.
    pub(super) fn load_rules_a_step(&mut self) {
        let under_way = self.loading.under_way.take();
        let Some((revision, mut loader)) = under_way.or_else(|| self.begin_loading()) else {
            return;
        };
        match loader.step(&self.group, &self.loading.compiled) {
            Ok(true) => self.loading.under_way = Some((revision, loader)),
            Ok(false) => {
                let policy;
                (policy, self.loading.compiled) = loader.finish();
                self.enforce(revision, policy);
            }
            // Another build of the filter, overlapping with this one, has accepted them.
            Err(reason) => self
                .effects
                .push_back(Effect::Warn(format!("keeping the last good rules: {reason}"))),
        }
    }

    fn begin_loading(&mut self) -> Option<(Revision, Loader)> {
        if !self.is_loading() {
            return None;
        }
        self.loading.edition = self.control.rules_edition;
        let (mut record, _) = self.host.get(&self.record(Kind::Rules))?;
        let (revision, pieces) = postcard::take_from_bytes(&record).ok()?;
        record.drain(..record.len() - pieces.len());
        Some((revision, Loader::new(record)))
    }

    fn enforce(&mut self, revision: Revision, policy: Policy) {
        self.loading.revision = Some(revision);
        self.rules = InForce::new(policy, &self.group, &self.rules.monitors);
        self.refusals.clear();
    }
}
