//! Reports that no sound proxy sends.

use penstock_protocol::sync::{AdaptiveStatus, KeyCounts, QuotaHealth, Signals, TableUse};

use super::*;

struct Nonsense(fastrand::Rng);

impl Nonsense {
    fn number(&mut self) -> u64 {
        let any = self.0.u64(..) >> self.0.u32(..64);
        [0, 1, any, any, i64::MAX as u64, u64::MAX][self.0.usize(..6)]
    }

    fn real(&mut self) -> f64 {
        [self.number() as f64, -1.0, f64::MAX, f64::MIN][self.0.usize(..4)]
    }

    fn counts(&mut self) -> Counts {
        counters::counts([(); 4].map(|()| self.number()))
    }

    fn report(&mut self, sequence: u64) -> Report {
        let rule = ["x", "y"][self.0.usize(..2)].to_owned();
        let key = KeyCounts {
            key: Fingerprint(self.0.u128(..3)),
            label: "\u{1f}…".repeat(self.0.usize(..3)),
            requests: self.number(),
            refused: self.number(),
        };
        let (rate, cpu) = (Some(self.real()), Some(self.real()));
        let signals = Signals { rate, cpu, ..Signals::default() };
        let adaptive = AdaptiveStatus { limit: self.real(), signals, ..Default::default() };
        let [keys, max_keys, forgotten, calls] = [(); 4].map(|()| self.number());
        Report {
            boot: self.0.u8(..3).to_string(),
            group: ["odd", "odder"][self.0.usize(..2)].to_owned(),
            sequence: if self.0.u8(..30) == 0 { self.number() } else { sequence },
            span_ms: self.number(),
            seen: Seen { run: self.0.bool().then(|| self.number()), ..Seen::default() },
            requests: self.counts(),
            decisions: [(rule.clone(), self.counts())].into(),
            keys: [(rule.clone(), vec![key.clone(), key])].into(),
            keys_span_ms: self.number(),
            table: TableUse { keys, max_keys, forgotten },
            quota: QuotaHealth { calls, latency: [self.number(); 10], ..Default::default() },
            adaptive: [(rule, adaptive)].into(),
            ..Report::default()
        }
    }
}

#[test]
fn absurd_reports_break_nothing_and_leave_other_rules_exact() {
    for seed in 0..10 {
        let mut nonsense = Nonsense(fastrand::Rng::with_seed(seed));
        let mut server = Server::new();
        let mut sound = server.proxy("a", "edge");
        for round in 1..=30 {
            server.after(nonsense.0.u64(1..40_000)).sync(sound.allow("kept", 1));
            server.ledger.record(nonsense.report(round), server.now_ms).unwrap();

            let (ledger, all, now_ms) = (&server.ledger, Filter::default(), server.now_ms);
            let window = Window::new(HOUR, None, 60, now_ms);
            ledger.series(&all, &window);
            ledger.adaptive_series(&all, &window);
            ledger.activity(&all, &window);
            ledger.health(None, now_ms);
            let keys = ledger.recent_keys(&all, HOUR, now_ms);
            server
                .db
                .read(|db| keys.top(db, (KeyOrder::default(), 10), |rule| rule == "x"))
                .unwrap();
            server.save();
            assert_eq!(server.total("kept"), round, "seed {seed}");
        }
        server.crash_and_restart();
        assert_eq!(server.total("kept"), 30, "seed {seed}");
    }
}
