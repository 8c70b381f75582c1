//! After the decision: the response's headers, what the request finally costs, and the stream's end.

use penstock_protocol::rules::{Cost, CostSource};
use smallvec::SmallVec;

use super::{
    Host, StreamId, Worker,
    passage::{Passage, Stage},
};
use crate::{
    policy::{CompiledRule, parse_cost},
    reply::{Merge, quota_headers},
    time::Micros,
};

/// Reads one header or trailer of the response.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// What a part of the response says of a charge.
enum Finding {
    NotYet,
    ChargeStands,
    Costs(u64),
}

impl<H: Host> Worker<H> {
    /// `is_last`: neither body nor trailers follow. `set` puts a header on the response.
    /// Returns whether the worker still needs to hear of the stream.
    pub fn on_response_headers(
        &mut self,
        stream: StreamId,
        read: Read,
        is_last: bool,
        set: impl FnMut(&str, &[u8], Merge),
    ) -> bool {
        let Some(mut passage) = self.passages.remove(&stream) else { return false };
        if passage.stage != Stage::Admitted || passage.undelivered.is_some() {
            // Envoy itself has answered a paused request, as on a timeout, so it must not be resumed.
            self.end(stream, passage);
            return false;
        }
        self.report_response(&mut passage, Some(read));
        let status = || str::from_utf8(&read(":status")?).ok()?.parse().ok();
        self.learn_costs(&mut passage, |rule| match &rule.cost {
            _ if rule.ignores_response(status) => Finding::Costs(0),
            Cost::Read { from: CostSource::Trailer(_), .. } if !is_last => Finding::NotYet,
            // A gRPC reply without a message carries its trailers among the headers.
            Cost::Read {
                from: CostSource::ResponseHeader(name) | CostSource::Trailer(name),
                ..
            } => stated_cost(read, name),
            _ => Finding::ChargeStands,
        });
        {
            let counted = passage.enforced().filter(|charge| charge.answer.is_some());
            let standings: SmallVec<_, 2> =
                counted.filter_map(|charge| passage.rules.standing(charge)).collect();
            quota_headers(passage.rules.policy.settings.headers, &standings, set);
        }
        let is_followed = passage.charges.iter().any(|charge| passage.is_unfinished(charge));
        if is_followed {
            self.passages.insert(stream, passage);
        } else {
            self.recycle(passage);
        }
        is_followed
    }

    pub fn on_response_trailers(&mut self, stream: StreamId, read: Read) {
        let Some(mut passage) = self.passages.remove(&stream) else { return };
        self.learn_costs(&mut passage, |rule| match &rule.cost {
            Cost::Read { from: CostSource::Trailer(name), .. } => stated_cost(read, name),
            _ => Finding::NotYet,
        });
        self.passages.insert(stream, passage);
    }

    /// However the stream ended: answered, reset, or left by its client.
    pub fn on_stream_end(&mut self, stream: StreamId) {
        if let Some(passage) = self.passages.remove(&stream) {
            self.end(stream, passage);
        }
    }

    fn end(&mut self, stream: StreamId, mut passage: Passage) {
        let now = self.host.now();
        self.report_response(&mut passage, None);
        passage.has_ended = true;
        passage.undelivered = None;
        self.leave_turn(stream, &mut passage);
        self.leave_slot_queue(&mut passage, now);
        self.wind_up(&mut passage, now);
        if passage.awaits_answers() {
            self.passages.insert(stream, passage);
        }
    }

    /// Settles what can be settled of a request that is past its decision, or gone.
    pub(super) fn wind_up(&mut self, passage: &mut Passage, now: Micros) {
        if passage.stage != Stage::Admitted {
            return self.give_back(passage, now);
        }
        for charge in &mut passage.charges {
            // An abort keeps the charge, or a client could guess passwords by hanging up.
            let owed = charge.owed.or(passage.has_ended.then_some(charge.demand.cost));
            if let (Some(owed), Some(bucket)) = (owed, passage.rules.bucket(charge)) {
                self.settle(bucket, charge, owed, now);
            }
        }
        self.count_when_known(passage);
    }

    fn learn_costs(&mut self, passage: &mut Passage, find: impl Fn(&CompiledRule) -> Finding) {
        let mut has_learnt = false;
        for charge in passage.charges.iter_mut().filter(|charge| charge.owed.is_none()) {
            charge.owed =
                match passage.rules.rule(charge).filter(|rule| rule.settles_later()).map(&find) {
                    Some(Finding::Costs(cost)) => Some(cost),
                    Some(Finding::ChargeStands) => Some(charge.demand.cost),
                    Some(Finding::NotYet) | None => continue,
                };
            has_learnt = true;
        }
        if has_learnt {
            self.wind_up(passage, self.host.now());
        }
    }
}

fn stated_cost(read: Read, name: &str) -> Finding {
    read(name).and_then(|value| parse_cost(&value)).map_or(Finding::ChargeStands, Finding::Costs)
}
