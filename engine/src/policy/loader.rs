//! Compiling the server's rules a little at a time, so that a worker goes on serving meanwhile.
//!
//! The worker that receives a rule file checks it whole, and [`cut`]s it into pieces for the others.
//! They read one piece at a time, so the file's parsed form never has to fit in their memory, and
//! pass over the rules that they have compiled already.

use std::{ops::Range, sync::Arc};

use penstock_protocol::{
    document::{Document, Node},
    rules::{Problem, Rule, Settings},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use siphasher::sip::SipHasher13;

use super::{CompiledRule, Policy, is_in_force, overrides::Limits};
use crate::Map;

/// The JSON to compile in one step: a millisecond or two of work.
const STEP_BYTES: usize = 64 << 10;
const OVERRIDES_PER_PIECE: usize = 256;
const DAMAGED: &str = "the shared copy of the new ones is damaged";

/// Each holds JSON.
#[derive(Serialize, Deserialize)]
enum Piece<'a> {
    Settings(&'a [u8]),
    /// Without its overrides. The digest is of all that its compiled form depends on.
    Rule(u64, &'a [u8]),
    /// Of the rule before.
    Overrides(&'a [u8]),
}

/// Compiled rules, by their digests.
pub type Compiled = Map<u64, Arc<CompiledRule>>;

pub struct Loader {
    pieces: Vec<u8>,
    read: usize,
    settings: Settings,
    /// The rule that more overrides may follow.
    unfinished: Option<(u64, Rule, Limits)>,
    compiled: Compiled,
}

/// `json` has been read as a rule file. None unless its rules stand in a list called `rules`.
pub fn cut(json: &str) -> Option<Vec<u8>> {
    /// Of a file or of a rule.
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outline<'a> {
        #[serde(borrow)]
        settings: Option<&'a RawValue>,
        rules: Option<Vec<&'a RawValue>>,
        overrides: Vec<&'a RawValue>,
    }

    let file: Outline = serde_json::from_str(json).ok()?;
    let settings = file.settings.map_or("{}", RawValue::get).as_bytes();
    let hasher = SipHasher13::new_with_keys(SipHasher13::new().hash(settings), 0);
    let mut pieces = Vec::with_capacity(json.len() + json.len() / 8);
    let mut push = |piece: Piece| {
        pieces = postcard::to_extend(&piece, std::mem::take(&mut pieces)).unwrap_or_default()
    };
    push(Piece::Settings(settings));
    for rule in file.rules?.iter().map(|rule| rule.get()) {
        let Outline { overrides, .. } = serde_json::from_str(rule).unwrap_or_default();
        let all = span(rule, &overrides).unwrap_or(0..0);
        let head = [rule.get(..all.start)?, rule.get(all.end..)?].concat();
        push(Piece::Rule(hasher.hash(rule.as_bytes()), head.as_bytes()));
        for some in overrides.chunks(OVERRIDES_PER_PIECE) {
            push(Piece::Overrides(["[", rule.get(span(rule, some)?)?, "]"].concat().as_bytes()));
        }
    }
    Some(pieces)
}

/// Where a run of values lies in the text that they borrow from.
fn span(text: &str, values: &[&RawValue]) -> Option<Range<usize>> {
    let place = |value: &RawValue| text.substr_range(value.get());
    Some(place(values.first()?)?.start..place(values.last()?)?.end)
}

impl Loader {
    pub fn new(pieces: Vec<u8>) -> Self {
        let (settings, compiled) = Default::default();
        Self { pieces, read: 0, settings, unfinished: None, compiled }
    }

    /// How many steps these pieces take at most.
    pub fn steps(pieces: &[u8]) -> usize {
        pieces.len().div_ceil(STEP_BYTES)
    }

    /// Returns whether there is more to do. `earlier` holds the rules that need no compiling.
    pub fn step(&mut self, group: &str, earlier: &Compiled) -> Result<bool, String> {
        let pieces = std::mem::take(&mut self.pieces);
        let (mut rest, mut work) = (pieces.get(self.read..).unwrap_or_default(), 0);
        while !rest.is_empty() && work < STEP_BYTES {
            let piece;
            (piece, rest) = postcard::take_from_bytes(rest).map_err(|_| DAMAGED)?;
            work += self.take(piece, group, earlier)?;
        }
        self.read = pieces.len() - rest.len();
        self.pieces = pieces;
        Ok(self.read < self.pieces.len())
    }

    /// Also returns what the next loader need not compile.
    pub fn finish(mut self) -> (Policy, Compiled) {
        self.finish_rule();
        (Policy::new(self.settings, self.compiled.values().cloned().collect()), self.compiled)
    }

    /// Returns how many bytes it had to read.
    fn take(&mut self, piece: Piece, group: &str, earlier: &Compiled) -> Result<usize, String> {
        match piece {
            Piece::Settings(json) => self.settings = read(json, |node| node.read(""))?,
            Piece::Rule(digest, json) => {
                self.finish_rule();
                if let Some(rule) = earlier.get(&digest) {
                    self.compiled.insert(digest, Arc::clone(rule));
                    return Ok(0);
                }
                let rule = read(json, |node| node.read_rule(""))?;
                if is_in_force(&rule, group) {
                    let limits = Limits::new(&rule, &self.settings);
                    self.unfinished = Some((digest, rule, limits));
                }
            }
            Piece::Overrides(json) => match &mut self.unfinished {
                Some((_, rule, limits)) => {
                    limits.add(rule, &self.settings, &read(json, |node| node.read_overrides())?)
                }
                None => return Ok(0),
            },
        }
        let (Piece::Settings(json) | Piece::Rule(_, json) | Piece::Overrides(json)) = piece;
        Ok(json.len())
    }

    fn finish_rule(&mut self) {
        if let Some((digest, rule, limits)) = self.unfinished.take() {
            self.compiled.insert(digest, Arc::new(CompiledRule::with_limits(&rule, limits)));
        }
    }
}

fn read<T>(json: &[u8], read: fn(Node) -> Result<T, Problem>) -> Result<T, String> {
    let document = Document::new(str::from_utf8(json).map_err(|_| DAMAGED)?);
    let value = document.and_then(|document| document.root().map(read).transpose());
    Ok(value.map_err(|problem| problem.to_string())?.ok_or(DAMAGED)?)
}
