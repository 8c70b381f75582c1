//! The Lua script, and the bytes that go in and out of it. Numbers travel as packed doubles, which
//! Lua reads exactly and quickly, where text would be neither.

use std::io::Write;

use penstock_engine::{
    algorithm::{Frame, round_length},
    time::Micros,
};
use penstock_protocol::{
    quota::{Answer, Ask, Call, Quota, Step, Verdict},
    rules::MAX_COUNT,
};
use redis::Cmd;

use crate::quota::algorithm_code;

/// The number is the format of keys and records. `docs/fleet.md` describes both.
const KEY_PREFIX: &[u8] = b"penstock:1:";
const KEY_SIZE: usize = KEY_PREFIX.len() + 16 + 1 + 32;
const ASK_SIZE: usize = 8 + 4 * 8;
const ANSWER_SIZE: usize = 1 + 6 * 8;

pub const CLOCK: &str = include_str!("lua/clock.lua");

const MODULES: [(&str, &str); 8] = [
    ("exact", include_str!("lua/exact.lua")),
    ("entries", include_str!("lua/entries.lua")),
    ("tokens", include_str!("lua/tokens.lua")),
    ("window", include_str!("lua/window.lua")),
    ("log", include_str!("lua/log.lua")),
    ("slots", include_str!("lua/slots.lua")),
    ("unsettled", include_str!("lua/unsettled.lua")),
    ("steps", include_str!("lua/steps.lua")),
];

/// Redis has no `require`. With this one, a call pays to set up only the algorithms that it uses.
const REQUIRE: &str = "local modules
local loaded = {}
local function require(name)
  loaded[name] = loaded[name] or modules[name]()
  return loaded[name]
end
";

pub type Key = [u8; KEY_SIZE];

pub struct Script {
    source: String,
    hash: String,
}

impl Script {
    /// `clock` is the Lua module that returns the time: [`CLOCK`], except in tests.
    pub fn new(clock: &str) -> Self {
        let modules = MODULES.into_iter().chain([("clock", clock)]);
        let modules: String =
            modules.map(|(name, code)| format!("{name} = function()\n{code}\nend,\n")).collect();
        let source =
            format!("{REQUIRE}modules = {{\n{modules}}}\n{}", include_str!("lua/main.lua"));
        Self { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    pub fn command(&self, batch: &Batch, by_hash: bool) -> Cmd {
        let (name, script) = if by_hash { ("EVALSHA", &self.hash) } else { ("EVAL", &self.source) };
        let (asks, quotas) = (batch.members.len(), batch.quotas.len());
        let size = script.len() + asks * (KEY_SIZE + ASK_SIZE) + (quotas + 1) * 128;
        let mut command = Cmd::with_capacity(4 + asks + quotas, size);
        command.arg(name).arg(script).arg(asks);
        for (_, key) in &batch.members {
            command.arg(key.as_slice());
        }
        command.arg(&batch.asks);
        for quota in &batch.quotas {
            command.arg(quota);
        }
        command
    }
}

/// A call whose quotas are packed, ready to be cut into batches.
pub struct Packer<'a> {
    call: &'a Call,
    /// For each quota, its bytes and the start of its keys.
    quotas: Vec<(Vec<u8>, Key)>,
}

impl<'a> Packer<'a> {
    /// `wall` need only be within a day of Redis's time.
    pub fn new(call: &'a Call, wall: Micros) -> Self {
        let packed = call.quotas.iter().map(|quota| (pack_quota(quota, wall), key_start(quota)));
        Self { call, quotas: packed.collect() }
    }

    pub fn key(&self, Ask(quota, fingerprint, _): &Ask) -> Key {
        let mut key = self.quotas[*quota as usize].1;
        hex::encode_to_slice(fingerprint.0.to_be_bytes(), &mut key[KEY_SIZE - 32..])
            .expect("16 bytes are 32 digits");
        key
    }

    /// `members` are indices into the call's asks, each with its key.
    pub fn batch(&self, mut members: Vec<(usize, Key)>) -> Batch {
        // Like asks cost the script less side by side. Those on one key keep their order.
        members
            .sort_by_key(|(index, _)| self.call.quotas[self.call.asks[*index].0 as usize].counter);
        let mut asks = Vec::with_capacity(members.len() * ASK_SIZE);
        let mut quotas = Vec::new();
        let mut numbers = vec![0; self.quotas.len()];
        for (index, _) in &members {
            let Ask(quota, _, step) = &self.call.asks[*index];
            let number = &mut numbers[*quota as usize];
            if *number == 0 {
                quotas.push(self.quotas[*quota as usize].0.clone());
                *number = quotas.len() as u16;
            }
            pack_ask(&mut asks, *number, step);
        }
        Batch { members, asks, quotas }
    }
}

/// The arguments of one run of the script.
pub struct Batch {
    members: Vec<(usize, Key)>,
    asks: Vec<u8>,
    quotas: Vec<Vec<u8>>,
}

impl Batch {
    /// Puts the script's result in this batch's places among the call's answers.
    pub fn read_answers(&self, packed: &[u8], answers: &mut [Option<Answer>]) {
        for ((index, _), packed) in self.members.iter().zip(packed.as_chunks().0) {
            answers[*index] = read_answer(packed);
        }
    }
}

fn key_start(quota: &Quota) -> Key {
    let mut key = [0; KEY_SIZE];
    let (prefix, mut rest) = key.split_at_mut(KEY_PREFIX.len());
    prefix.copy_from_slice(KEY_PREFIX);
    write!(rest, "{:016x}:", quota.counter).expect("the key has room for the counter");
    key
}

fn pack_quota(quota: &Quota, wall: Micros) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    out.push(algorithm_code(quota.algorithm));
    out.extend(quota.edition.to_le_bytes());
    let (count, period) = (quota.count.max(1), quota.period.max(1));
    put(&mut out, [count, period, quota.capacity, quota.ban, round_length(quota)].map(double));
    if quota.calendar.is_some() {
        let current = Frame::new(quota, wall, 0);
        let before = Frame::new(quota, current.end.saturating_sub(current.length + 1), 0);
        for frame in [before, current, Frame::new(quota, current.end, 0)] {
            put(&mut out, [frame.end, frame.length, frame.next_length].map(double));
        }
    }
    out
}

fn pack_ask(out: &mut Vec<u8>, quota: u16, step: &Step) {
    let (code, unsettled, holder, numbers) = match *step {
        Step::Peek(cost) => (1, false, 0, [cost, 0, 0, 0].map(double)),
        Step::Take(take) => {
            let lease = take.lease.unwrap_or_default();
            let numbers = [take.cost, take.max_delay, lease.want, lease.divisor.max(1)];
            (2, take.unsettled, take.holder, numbers.map(double))
        }
        Step::Settle(settle) => {
            let sign = if settle.owed > settle.charged { 1.0 } else { -1.0 };
            let more = sign * double(settle.owed.abs_diff(settle.charged).min(MAX_COUNT));
            let round = settle.round.unwrap_or_default().into();
            let numbers = [more, double(settle.charged), double(settle.mark), round];
            (3, settle.round.is_some(), settle.holder, numbers)
        }
        Step::Hold { holder, slots } => {
            (4, false, holder, [slots.min(MAX_COUNT), 0, 0, 0].map(double))
        }
        Step::Reset => (5, false, 0, [0.0; 4]),
    };
    out.extend(quota.to_le_bytes());
    out.extend([code, u8::from(unsettled)]);
    out.extend(holder.to_le_bytes());
    put(out, numbers);
}

/// Exact up to [`MAX_COUNT`]. Anything more must stay more, and plain rounding would not see to it.
fn double(value: u64) -> f64 {
    if value > MAX_COUNT { 2.0 * MAX_COUNT as f64 } else { value as f64 }
}

fn put<const N: usize>(out: &mut Vec<u8>, numbers: [f64; N]) {
    out.extend_from_slice(numbers.map(f64::to_le_bytes).as_flattened());
}

fn read_answer([verdict, numbers @ ..]: &[u8; ANSWER_SIZE]) -> Option<Answer> {
    const VERDICTS: [Verdict; 4] =
        [Verdict::Granted, Verdict::NotYet, Verdict::Banned, Verdict::Never];
    let numbers: [[u8; 8]; 6] = numbers.as_chunks().0.try_into().ok()?;
    let [wait, remaining, reset, mark, leased, round] =
        numbers.map(|bytes| f64::from_le_bytes(bytes) as u64);
    Some(Answer {
        verdict: *VERDICTS.get(usize::from(*verdict))?,
        wait,
        remaining,
        reset,
        mark,
        leased,
        round: round as u32,
    })
}
