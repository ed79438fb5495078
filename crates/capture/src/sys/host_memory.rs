//! The host's memory against its limit, since reaching that is the usual cause of a `kill -9`.

use super::descriptors::Polled;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

pub struct Sampler {
    /// The `memory.stat` and limit of the tightest control group.
    group: Option<(Polled, u64)>,
    machine: Polled,
    status: Polled,
    /// Whether the host overcommits. Under strict accounting, a copy would use up what the program may ask for.
    pub overcommits: bool,
}

/// The sum of the named figures in lines of "name figure".
fn sum_of(text: &str, names: &[&str]) -> u64 {
    let figure = |line: &str| {
        let mut words = line.split_whitespace();
        names.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
    };
    text.lines().filter_map(figure).sum()
}

/// What the machine could still hand out, caches included.
pub fn available_bytes() -> Option<u64> {
    Some(sum_of(&read_to_string("/proc/meminfo").ok()?, &["MemAvailable:"]) << 10).filter(|&bytes| bytes > 0)
}

fn tightest_group() -> Option<(PathBuf, u64)> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Some(("/sys/fs/cgroup", "memory.max", path)),
        [_, "memory", path] => Some(("/sys/fs/cgroup/memory", "memory.limit_in_bytes", path)),
        _ => None,
    });
    let limits = limits.flat_map(|(root, file, path)| {
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(move |group| {
            let folder = Path::new(root).join(group);
            Some((folder.join("memory.stat"), read_to_string(folder.join(file)).ok()?.trim().parse().ok()?))
        })
    });
    limits.min_by_key(|&(_, limit_bytes)| limit_bytes)
}

impl Sampler {
    pub fn new() -> Self {
        let group = tightest_group().map(|(stat, limit_bytes)| (Polled::open(stat), limit_bytes));
        let overcommits = read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.trim() != "2");
        Self { group, machine: Polled::open("/proc/meminfo"), status: Polled::open("/proc/self/status"), overcommits }
    }

    pub fn close(&mut self) {
        let group = self.group.as_mut().map(|(stat, _)| stat);
        [&mut self.machine, &mut self.status].into_iter().chain(group).for_each(Polled::close);
    }

    /// The text of `/proc/self/status`.
    pub fn status(&mut self) -> String {
        self.status.read().unwrap_or_default()
    }

    /// The memory that this process alone has, and that a copy of it could double.
    pub fn own_bytes(&mut self) -> Option<u64> {
        Some(sum_of(&self.status(), &["RssAnon:"]) << 10).filter(|&bytes| bytes > 0)
    }

    /// What is in use, and the limit that leaves least room.
    pub fn sample(&mut self) -> Option<(u64, u64)> {
        let machine = self.machine.read().unwrap_or_default();
        let [total_bytes, available_bytes] = ["MemTotal:", "MemAvailable:"].map(|name| sum_of(&machine, &[name]) << 10);
        let of_group = self.group.as_mut().and_then(|(stat, limit_bytes)| {
            let stat = stat.read()?;
            Some((sum_of(&stat, &["anon", "shmem"]).max(sum_of(&stat, &["total_rss", "total_shmem"])), *limit_bytes))
        });
        let of_machine = (available_bytes > 0).then(|| (total_bytes.saturating_sub(available_bytes), total_bytes));
        of_group.into_iter().chain(of_machine).min_by_key(|&(used, limit)| limit.saturating_sub(used))
    }
}
