//! Sorting a folder's recordings into runs.
//!
//! A job id is not enough: a batch script runs one program after another under one id, and a restarted job keeps its
//! own. So a job's next run begins where a rank is launched again after its last process has ended.

use gpuleak_recording::notes::Process;
use gpuleak_recording::read::Head;
use gpuleak_report::grouped;
use std::collections::HashMap;

/// The recordings of one launched process and its descendants.
struct Launch<T> {
    members: Vec<(Head, T)>,
    last_seen_unix_ms: u64,
}

impl<T> Launch<T> {
    fn first(&self) -> &Process {
        &self.members[0].0.process
    }
}

/// A job's latest run.
#[derive(Default)]
struct Latest {
    position: usize,
    /// When each rank was last seen.
    last_seen_unix_ms: HashMap<Option<u32>, u64>,
}

impl Latest {
    fn admit<T>(&mut self, launch: &Launch<T>) {
        let seen = self.last_seen_unix_ms.entry(launch.first().rank).or_default();
        *seen = launch.last_seen_unix_ms.max(*seen);
    }

    /// If `process` relaunches a rank that has ended in this run, the time at which that rank was last seen.
    fn end_before(&self, process: &Process) -> Option<u64> {
        // Programs without ranks that the user gave one job name belong together, even if they ran in a row.
        let may_split = process.rank.is_some() || !process.is_job_named;
        self.last_seen_unix_ms.get(&process.rank).copied().filter(|&seen| may_split && seen <= process.started_unix_ms)
    }
}

fn launches<T>(mut items: Vec<(Head, T)>) -> Vec<Launch<T>> {
    items.sort_by_key(|(head, _)| (head.process.started_unix_ms, head.process.began_unix_ms));
    let launch = |members: Vec<(Head, T)>| Launch {
        last_seen_unix_ms: members.iter().map(|(head, _)| head.last_seen_unix_ms).max().unwrap_or(0),
        members,
    };
    let key = |(head, _): &(Head, T)| (head.process.job.clone(), head.process.launch);
    grouped(items.into_iter(), key).into_iter().map(launch).collect()
}

/// Groups items by run, with the earliest run first.
pub fn group<T>(items: Vec<(Head, T)>) -> Vec<Vec<(Head, T)>> {
    let (mut runs, mut jobs) = (Vec::<Vec<Launch<T>>>::new(), HashMap::<String, Latest>::new());
    for launch in launches(items) {
        let process = launch.first();
        let latest =
            jobs.entry(process.job.clone()).or_insert_with(|| Latest { position: runs.len(), ..Latest::default() });
        if let Some(end) = latest.end_before(process) {
            // A larger new run has ranks that the old one lacked. Move those over if they started before this one.
            let is_early = |other: &mut Launch<T>| {
                other.first().started_unix_ms > end && other.last_seen_unix_ms > process.started_unix_ms
            };
            let early: Vec<_> = runs[latest.position].extract_if(.., is_early).collect();
            *latest = Latest { position: runs.len(), ..Latest::default() };
            early.iter().for_each(|other| latest.admit(other));
            runs.push(early);
        }
        runs.resize_with(runs.len().max(latest.position + 1), Vec::new);
        latest.admit(&launch);
        runs[latest.position].push(launch);
    }
    runs.into_iter().map(|run| run.into_iter().flat_map(|launch| launch.members).collect()).collect()
}

#[cfg(test)]
mod tests {
    use gpuleak_recording::notes::Process;
    use gpuleak_recording::read::Head;

    /// Each process is its job, rank, launch, start and end.
    fn runs(processes: &[(&str, Option<u32>, u64, u64, u64)]) -> Vec<Vec<usize>> {
        let head = |&(job, rank, launch, started_unix_ms, last_seen_unix_ms): &(&str, _, _, _, _)| {
            let process = Process {
                job: job.into(),
                is_job_named: job == "named",
                rank,
                launch,
                started_unix_ms,
                ..Process::default()
            };
            Head { process, last_seen_unix_ms }
        };
        let grouped = super::group(processes.iter().map(head).zip(0..).collect());
        grouped.into_iter().map(|run| run.into_iter().map(|(_, index)| index).collect()).collect()
    }

    #[test]
    fn a_restart_is_another_run() {
        let twice =
            [("a", Some(0), 1, 0, 9), ("a", Some(1), 2, 1, 9), ("a", Some(1), 3, 10, 19), ("a", Some(0), 4, 11, 19)];
        assert_eq!(runs(&twice), [[0, 1], [2, 3]]);
    }

    #[test]
    fn a_new_rank_of_a_larger_run_may_start_first() {
        let growing = [("a", Some(0), 1, 0, 9), ("a", Some(1), 2, 10, 19), ("a", Some(0), 3, 11, 19)];
        assert_eq!(runs(&growing), [vec![0], vec![1, 2]]);
    }

    #[test]
    fn workers_in_a_row_stay_with_their_launch() {
        assert_eq!(runs(&[("a", None, 1, 0, 5), ("a", None, 1, 6, 9), ("a", None, 2, 10, 12)]), [vec![0, 1], vec![2]]);
    }

    #[test]
    fn a_name_joins_and_another_id_parts() {
        assert_eq!(
            runs(&[("named", None, 1, 0, 5), ("b", None, 2, 1, 5), ("named", None, 3, 6, 9)]),
            [vec![0, 2], vec![1]]
        );
    }
}
