//! Samples the CPU and memory use of a host or a cgroup, for adaptive rules.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, ensure};
use sysinfo::System;

/// Shares, where 1 is all that may be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub cpu: f64,
    pub memory: f64,
}

pub struct Sampler {
    system: System,
    cgroup: Option<Cgroup>,
}

impl Sampler {
    /// With no cgroup folder, samples the whole host.
    pub fn new(cgroup: Option<&Path>) -> anyhow::Result<Self> {
        let mut system = System::new().context("cannot sample this kind of host")?;
        system.refresh_cpu_usage();
        let cgroup = cgroup.map(|folder| Cgroup::open(folder, Instant::now())).transpose()?;
        Ok(Self { system, cgroup })
    }

    /// CPU is the mean since the last sample.
    pub fn sample(&mut self) -> anyhow::Result<Sample> {
        self.system.refresh_cpu_usage();
        self.system.refresh_memory();
        let (cores, bytes) = (self.system.cpus().len() as f64, self.system.total_memory() as f64);
        ensure!(cores > 0.0 && bytes > 0.0, "cannot read this host's CPU and memory");
        match &mut self.cgroup {
            Some(cgroup) => cgroup.sample(Instant::now(), cores, bytes),
            None => Ok(Sample {
                cpu: (f64::from(self.system.global_cpu_usage()) / 100.0).clamp(0.0, 1.0),
                memory: (1.0 - self.system.available_memory() as f64 / bytes).clamp(0.0, 1.0),
            }),
        }
    }
}

/// A cgroup v2 folder. sysinfo reads no cgroup's CPU.
struct Cgroup {
    folder: PathBuf,
    sampled_at: Instant,
    cpu_micros: f64,
}

impl Cgroup {
    fn open(folder: &Path, now: Instant) -> anyhow::Result<Self> {
        let mut cgroup = Self { folder: folder.to_owned(), sampled_at: now, cpu_micros: 0.0 };
        cgroup.sample(now, 1.0, 1.0).with_context(|| {
            format!(
                "{} is not a cgroup v2 folder with the memory controller. Name one, or leave out \
                 --cgroup to sample the host",
                folder.display()
            )
        })?;
        Ok(cgroup)
    }

    /// Use is measured against the cgroup's limits, or the host's size where it has none.
    fn sample(&mut self, now: Instant, host_cores: f64, host_bytes: f64) -> anyhow::Result<Sample> {
        let cpu_micros = self.entry("cpu.stat", "usage_usec")?;
        let used = cpu_micros - std::mem::replace(&mut self.cpu_micros, cpu_micros);
        let elapsed = now.duration_since(std::mem::replace(&mut self.sampled_at, now));
        let cores = self.cores(host_cores);
        // The kernel drops inactive file pages before it runs out of memory.
        let current = self.numbers("memory.current")?.into_iter().sum::<f64>();
        let needed = current - self.entry("memory.stat", "inactive_file")?;
        let bytes = self.numbers("memory.max")?.into_iter().fold(host_bytes, f64::min);
        Ok(Sample {
            cpu: (used / elapsed.as_micros().max(1) as f64 / cores).clamp(0.0, 1.0),
            memory: (needed / bytes).clamp(0.0, 1.0),
        })
    }

    /// A quota and a set of CPUs each limit it. Either file is absent if its controller is off.
    fn cores(&self, host_cores: f64) -> f64 {
        let quota = match self.numbers("cpu.max").unwrap_or_default()[..] {
            [quota, period] => Some(quota / period),
            _ => None,
        };
        let pinned = self.read("cpuset.cpus.effective").ok().and_then(|list| count_cpus(&list));
        quota.into_iter().chain(pinned).fold(host_cores, f64::min)
    }

    /// Leaves out the word `max`, which stands for no limit.
    fn numbers(&self, file: &str) -> anyhow::Result<Vec<f64>> {
        Ok(self.read(file)?.split_whitespace().filter_map(|word| word.parse().ok()).collect())
    }

    fn entry(&self, file: &str, name: &str) -> anyhow::Result<f64> {
        let text = self.read(file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        value.with_context(|| format!("{file} has no {name}"))
    }

    fn read(&self, file: &str) -> anyhow::Result<String> {
        let path = self.folder.join(file);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// In a list such as `0-3,8`.
fn count_cpus(list: &str) -> Option<f64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
    };
    list.trim().split(',').map(count).sum()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_cgroup_is_measured_against_its_limits_or_else_the_host() {
        let folder = tempfile::tempdir().unwrap();
        let write = |file, text| fs::write(folder.path().join(file), text).unwrap();
        write("cpu.stat", "usage_usec 5000000\nuser_usec 1\n");
        write("cpu.max", "50000 100000\n");
        write("memory.current", "700\n");
        write("memory.stat", "active_file 9\ninactive_file 200\n");
        write("memory.max", "1000\n");
        let start = Instant::now();
        let mut cgroup = Cgroup::open(folder.path(), start).unwrap();

        write("cpu.stat", "usage_usec 5400000\n");
        let sample = cgroup.sample(start + Duration::from_secs(1), 4.0, 2_000.0).unwrap();
        assert_eq!(sample, Sample { cpu: 0.8, memory: 0.5 });

        write("cpu.stat", "usage_usec 7400000\n");
        write("cpu.max", "max 100000\n");
        write("memory.max", "max\n");
        let sample = cgroup.sample(start + Duration::from_secs(2), 4.0, 2_000.0).unwrap();
        assert_eq!(sample, Sample { cpu: 0.5, memory: 0.25 });

        write("cpu.stat", "usage_usec 10400000\n");
        write("cpuset.cpus.effective", "4-6,40\n");
        let sample = cgroup.sample(start + Duration::from_secs(3), 64.0, 2_000.0).unwrap();
        assert_eq!(sample.cpu, 0.75);
    }
}
