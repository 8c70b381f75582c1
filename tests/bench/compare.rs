//! Times limiters against a baseline, on listeners of one Envoy, in short interleaved rounds.

use std::time::Duration;

use anyhow::Result;

use crate::{
    Options,
    load::Round,
    plot::Bar,
    report::Report,
    stage::{Scene, Stage},
    stats::{figure, median, quantile},
};

pub struct Comparison {
    pub workers: usize,
    pub rounds: u32,
    pub round: Duration,
    /// Unmeasured load before each round, for limiters that cool down between their rounds.
    pub lead_in: Duration,
    pub scenes: Vec<Scene>,
}

impl Comparison {
    pub fn new(rounds: u32, scenes: Vec<Scene>) -> Self {
        let round = Duration::from_millis(250);
        Self { workers: 1, rounds, round, lead_in: Duration::ZERO, scenes }
    }

    pub async fn run(mut self, options: &Options) -> Result<Results> {
        for scene in &mut self.scenes {
            scene.rows.retain(|(name, limiter)| options.wants(name) && limiter.is_at_hand(options));
        }
        self.scenes.retain(|scene| !scene.rows.is_empty());
        if self.scenes.is_empty() {
            return Ok(Results(Vec::new()));
        }
        let length = options.round_millis.map_or(self.round, Duration::from_millis);
        let mut stage = Stage::start(self.workers, self.scenes, options).await?;
        stage.warm_up().await?;

        let mut results: Vec<_> = (stage.stands.iter().enumerate())
            .map(|(index, stand)| Figures {
                name: stand.name.clone(),
                is_baseline: stand.baseline == index,
                is_penstock: stand.is_penstock,
                ..Figures::default()
            })
            .collect();
        let mut order: Vec<_> = (0..results.len()).collect();
        for _ in 0..options.rounds.unwrap_or(self.rounds) {
            // A row runs close in time to its baseline, and after no neighbour in particular.
            fastrand::shuffle(&mut order);
            order.sort_by_key(|&index| stage.stands[index].baseline);
            for &index in &order {
                let figures = &mut results[index];
                if !self.lead_in.is_zero() {
                    stage.lead_in(index, self.lead_in)?;
                }
                let before = stage.cpu(index);
                let round = stage.send(index, length)?;
                let micros = (stage.cpu(index) - before).as_secs_f64() * 1e6;
                figures.cpu.push(micros / round.requests as f64);
                figures.rounds.push(round);
            }
        }
        stage.verify().await?;

        for (index, stand) in stage.stands.iter().enumerate() {
            let pairs = results[index].cpu.iter().zip(&results[stand.baseline].cpu);
            results[index].added = pairs.map(|(own, baseline)| own - baseline).collect();
        }
        Ok(Results(results))
    }
}

/// One row's measurements, a value for each round. CPU is in microseconds a request.
#[derive(Default)]
pub struct Figures {
    name: String,
    is_baseline: bool,
    is_penstock: bool,
    cpu: Vec<f64>,
    added: Vec<f64>,
    rounds: Vec<Round>,
}

impl Figures {
    pub fn cpu(&self) -> f64 {
        median(&self.cpu)
    }

    pub fn added(&self) -> f64 {
        median(&self.added)
    }

    pub fn throughput(&self) -> f64 {
        self.median_of(|round| round.requests as f64 * 1e6 / round.micros)
    }

    fn median_of(&self, read: impl Fn(&Round) -> f64) -> f64 {
        median(&self.rounds.iter().map(read).collect::<Vec<_>>())
    }

    fn cells(&self) -> Vec<String> {
        let [low, high] = [0.25, 0.75].map(|share| quantile(&self.added, share));
        let mut cells = match self.is_baseline {
            true => vec![format!("*{}*", self.name), String::new(), String::new()],
            false => {
                let added = format!("**{:.1}**", self.added());
                vec![self.name.clone(), added, format!("{low:.1} to {high:.1}")]
            }
        };
        let p99 = self.median_of(|round| round.p99_micros / 1e3);
        cells.extend([
            format!("{:.1}", self.cpu()),
            figure(self.throughput()),
            format!("{p99:.1}"),
        ]);
        cells
    }
}

pub struct Results(Vec<Figures>);

impl Results {
    /// `read` of one row divided by that of another, if both were timed.
    pub fn ratio(&self, row: &str, other: &str, read: fn(&Figures) -> f64) -> Option<f64> {
        let find = |name| self.0.iter().find(|figures| figures.name == name).map(read);
        Some(find(row)? / find(other)?)
    }

    pub fn tabulate(&self, report: &mut Report) {
        let header = ["", "Added CPU, µs", "Quartiles", "All CPU, µs", "Requests/s", "p99, ms"];
        report.table(&header, self.0.iter().map(Figures::cells).collect());
    }

    pub fn plot(&self, report: &mut Report) {
        report.bars.extend(self.0.iter().filter(|row| !row.is_baseline).map(|row| Bar {
            label: row.name.clone(),
            micros: row.added(),
            is_penstock: row.is_penstock,
        }));
    }
}
