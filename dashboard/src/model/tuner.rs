//! Estimates from clients' peaks of whom a limit would refuse.

use penstock_protocol::api::KeyActivity;

use super::plot::round_up;

/// What is known besides each client's own counts.
#[derive(Clone, Copy, Debug)]
pub struct Basis {
    pub period_seconds: f64,
    /// How much time the counts cover.
    pub window_seconds: f64,
    /// How many buckets a client's requests are taken to be spread over: one for each proxy, or
    /// one in all for a fleet rule.
    pub buckets: u32,
}

impl Basis {
    /// The most requests that one bucket saw within one period. Some period must have held at least
    /// its even share of the busiest second, of the busiest minute, and of the whole window.
    pub fn peak(&self, client: &KeyActivity) -> u64 {
        let buckets = f64::from(self.buckets.max(1));
        let spells = [
            (client.peak_second as f64, 1.0),
            (client.peak_minute as f64 / buckets, self.window_seconds.min(60.0)),
            (client.requests as f64 / buckets, self.window_seconds),
        ];
        let within_period =
            |(count, seconds): (f64, f64)| count * (self.period_seconds / seconds).min(1.0);
        spells.into_iter().map(within_period).fold(0.0, f64::max).round() as u64
    }

    /// The client's excess at its peak, or over the whole window if that is more.
    pub fn refused(&self, client: &KeyActivity, limit: u64) -> u64 {
        let periods = (self.window_seconds / self.period_seconds).max(1.0);
        let room = limit as f64 * periods * f64::from(self.buckets.max(1));
        match self.peak(client).saturating_sub(limit) {
            0 => 0,
            at_peak => at_peak.max(client.requests.saturating_sub(room as u64)),
        }
    }
}

/// A logarithmic scale, so that one abusive client does not flatten the rest.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    top: f64,
}

impl Scale {
    pub const STOPS: u32 = 200;

    pub fn reaching(count: u64) -> Self {
        Self { top: round_up((count as f64 * 1.5).max(10.0)) }
    }

    /// From 0 to 1.
    pub fn place_of(self, count: u64) -> f64 {
        ((count as f64).ln_1p() / self.top.ln_1p()).min(1.0)
    }

    pub fn stop_of(self, count: u64) -> u32 {
        (self.place_of(count) * f64::from(Self::STOPS)).round() as u32
    }

    /// The count, to two digits, after the slider moves from `count` to `stop`. A move of one stop
    /// always changes it, or the arrow keys would stick where stops are finer than counts.
    pub fn moved(self, count: u64, stop: u32) -> u64 {
        let exact = (f64::from(stop) / f64::from(Self::STOPS) * self.top.ln_1p()).exp_m1();
        let grain = |count: u64| 10u64.pow(count.max(10).ilog10() - 1);
        let rounded = (exact / grain(exact as u64) as f64).round() as u64 * grain(exact as u64);
        match i64::from(stop) - i64::from(self.stop_of(count)) {
            1 if rounded <= count => count + grain(count),
            -1 if rounded >= count => count.saturating_sub(grain(count.saturating_sub(1))),
            _ => rounded,
        }
        .max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten a second for five minutes, with one second of 40.
    fn client() -> KeyActivity {
        KeyActivity { requests: 3_030, peak_second: 40, peak_minute: 630, ..KeyActivity::default() }
    }

    fn basis(period_seconds: f64, buckets: u32) -> Basis {
        Basis { period_seconds, window_seconds: 300.0, buckets }
    }

    #[test]
    fn the_peak_is_in_the_rules_own_period() {
        let peaks = [1.0, 10.0, 60.0, 3_600.0].map(|period| basis(period, 1).peak(&client()));
        assert_eq!(peaks, [40, 105, 630, 3_030]);
        assert_eq!(basis(60.0, 3).peak(&client()), 210);
    }

    #[test]
    fn refusals_cover_a_spike_and_a_lasting_excess() {
        let refused = [40, 30, 5].map(|limit| basis(1.0, 1).refused(&client(), limit));
        assert_eq!(refused, [0, 10, 1_530]);
    }

    #[test]
    fn each_arrow_key_moves_the_limit() {
        let scale = Scale::reaching(3_000);
        for count in [2, 3, 9, 10, 99, 100, 110, 1_000, 2_500] {
            assert!(scale.moved(count, scale.stop_of(count) + 1) > count, "{count}");
            assert!(scale.moved(count, scale.stop_of(count) - 1) < count, "{count}");
        }
    }
}
