//! Upstream load that agents push, on its way to adaptive rules. It is too fleeting to store.

use std::collections::{BTreeMap, HashMap};

use penstock_protocol::{api::PushedLoad, sync::Load};

const MAX_SOURCES: usize = 100;
const MAX_HOSTS: usize = 2_000;
const HOST_FRESH_MS: u64 = 10_000;
const SOURCE_KEPT_MS: u64 = 60_000;

#[derive(Default)]
pub struct Loads {
    sources: BTreeMap<String, Source>,
}

#[derive(Default)]
struct Source {
    hosts: HashMap<String, Sample>,
    mean: Sample,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    at_ms: u64,
    cpu: Option<f64>,
    memory: Option<f64>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server keeps at most {MAX_SOURCES} sources, of {MAX_HOSTS} hosts each")]
pub struct TooMany;

impl Loads {
    pub fn push(&mut self, source: String, load: PushedLoad, now_ms: u64) -> Result<(), TooMany> {
        self.sources.retain(|_, source| source.mean.at_ms + SOURCE_KEPT_MS > now_ms);
        if self.sources.len() >= MAX_SOURCES && !self.sources.contains_key(&source) {
            return Err(TooMany);
        }
        let Source { hosts, mean } = self.sources.entry(source).or_default();
        hosts.retain(|_, sample| sample.at_ms + HOST_FRESH_MS > now_ms);
        if hosts.len() >= MAX_HOSTS && !hosts.contains_key(&load.host) {
            return Err(TooMany);
        }
        hosts.insert(load.host, Sample { at_ms: now_ms, cpu: load.cpu, memory: load.memory });
        let mean_of = |read: fn(&Sample) -> Option<f64>| {
            let shares = hosts.values().filter_map(read);
            let (sum, count) =
                shares.fold((0.0, 0.0), |(sum, count), share| (sum + share, count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        *mean = Sample { at_ms: now_ms, cpu: mean_of(|s| s.cpu), memory: mean_of(|s| s.memory) };
        Ok(())
    }

    pub fn current(&self, now_ms: u64) -> BTreeMap<String, Load> {
        let load = |(name, source): (&String, &Source)| {
            let Sample { at_ms, cpu, memory } = source.mean;
            let age_ms = now_ms.saturating_sub(at_ms);
            (age_ms < SOURCE_KEPT_MS).then(|| (name.clone(), Load { cpu, memory, age_ms }))
        };
        self.sources.iter().filter_map(load).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_the_mean_of_its_fresh_hosts_until_it_is_forgotten() {
        let mut loads = Loads::default();
        let mut push = |host: &str, cpu, now_ms| {
            let load = PushedLoad { host: host.to_owned(), cpu: Some(cpu), memory: None };
            loads.push("api".to_owned(), load, now_ms).unwrap();
            loads.current(now_ms + 5)["api"]
        };
        push("a", 1.0, 0);
        assert_eq!(push("b", 0.5, 1_000), Load { cpu: Some(0.75), memory: None, age_ms: 5 });
        assert_eq!(push("b", 0.25, 10_000).cpu, Some(0.25));
        assert!(loads.current(70_000).is_empty());
    }

    #[test]
    fn sources_and_hosts_are_bounded_until_they_go_stale() {
        let mut loads = Loads::default();
        let mut push = |source: usize, host: usize, now_ms| {
            let load = PushedLoad { host: host.to_string(), cpu: Some(0.5), memory: None };
            loads.push(source.to_string(), load, now_ms)
        };
        (0..MAX_SOURCES).for_each(|source| push(source, 0, 0).unwrap());
        (0..MAX_HOSTS).for_each(|host| push(0, host, 0).unwrap());
        assert_eq!([push(MAX_SOURCES, 0, 0), push(0, MAX_HOSTS, 0)], [Err(TooMany), Err(TooMany)]);
        assert_eq!(push(0, MAX_HOSTS, HOST_FRESH_MS), Ok(()));
        assert_eq!(push(MAX_SOURCES, 0, SOURCE_KEPT_MS), Ok(()));
    }
}
