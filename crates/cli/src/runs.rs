//! Sorting a folder's recordings into runs.
//!
//! A job id is not enough: a batch script runs one program after another under one id, and a restarted job keeps its
//! own. So a job's next run begins where a rank is launched again after its last process has ended.

use gpuleak_recording::read::Head;
use std::collections::HashMap;

#[derive(Default)]
struct Job {
    latest_run: Option<usize>,
    /// When each rank of the latest run was last seen.
    last_seen_unix_ms: HashMap<Option<u32>, u64>,
    run_of_launch: HashMap<u64, usize>,
}

impl Job {
    fn is_run_again_by(&self, Head { process, .. }: &Head) -> bool {
        // One name for several programs in a row says that they belong together.
        let may_split = process.rank.is_some() || !process.is_job_named;
        may_split && self.last_seen_unix_ms.get(&process.rank).is_some_and(|&seen| seen <= process.started_unix_ms)
    }
}

/// Groups items by run, the run that started first first.
pub fn group<T>(mut items: Vec<(Head, T)>) -> Vec<Vec<(Head, T)>> {
    items.sort_by_key(|(head, _)| (head.process.started_unix_ms, head.process.began_unix_ms));
    let (mut runs, mut jobs) = (Vec::<Vec<_>>::new(), HashMap::<String, Job>::new());
    for (head, item) in items {
        let job = jobs.entry(head.process.job.clone()).or_default();
        let known = job.run_of_launch.get(&head.process.launch).copied();
        let run = known.or(job.latest_run.filter(|_| !job.is_run_again_by(&head))).unwrap_or_else(|| {
            job.last_seen_unix_ms.clear();
            runs.push(Vec::new());
            *job.latest_run.insert(runs.len() - 1)
        });
        job.run_of_launch.insert(head.process.launch, run);
        if job.latest_run == Some(run) {
            let seen = job.last_seen_unix_ms.entry(head.process.rank).or_default();
            *seen = head.last_seen_unix_ms.max(*seen);
        }
        runs[run].push((head, item));
    }
    runs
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
