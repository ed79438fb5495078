//! Reading and judging many recordings at once, in bounded memory.

use anyhow::{Context, Result, bail};
use gpuleak_recording::folders;
use gpuleak_recording::read::Recording;
use gpuleak_report::diagnose;
use gpuleak_report::model::Process;
use gpuleak_report::symbols::Symbolizer;
use indicatif::{ProgressBar, ProgressStyle};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Each thread holds one recording and its own symbol tables.
const MAX_THREADS: usize = 8;
/// With fewer recordings than this, reading ends before a progress bar could be seen.
const PROGRESS_FROM_RECORDINGS: usize = 16;

/// Reads and judges one recording.
pub fn one(path: &Path, symbolizer: &mut Symbolizer, own: &[String]) -> Result<(Recording, Process)> {
    let recording = Recording::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let own: Vec<_> = own.iter().map(|entry| folders::expand_own(entry)).collect();
    let process = diagnose(&recording, path, symbolizer, &own);
    Ok((recording, process))
}

/// Shown on stderr, if that is a terminal.
fn progress_bar(recordings: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("Reading {bar:40} {pos}/{len} recordings");
    match style {
        Ok(style) if recordings >= PROGRESS_FROM_RECORDINGS => ProgressBar::new(recordings as u64).with_style(style),
        _ => ProgressBar::hidden(),
    }
}

/// What `keep` makes of each recording, in the order of `paths`. A job's reports may not fit in memory together, so
/// `keep` should drop what it does not need.
pub fn each<T: Send>(
    paths: &[PathBuf],
    own: &[String],
    keep: impl Fn(&Recording, Process) -> T + Sync,
) -> Vec<Result<T>> {
    let (next, progress) = (AtomicUsize::new(0), progress_bar(paths.len()));
    let work = || {
        let mut symbolizer = Symbolizer::default();
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < paths.len());
        let read = |index: usize| {
            let kept = one(&paths[index], &mut symbolizer, own).map(|(recording, process)| {
                if let Some(damage) = &recording.damage {
                    let path = paths[index].display();
                    progress.suspend(|| {
                        crate::warn(&format!("warning: {path} is damaged: {damage}. The report has what is left."))
                    });
                }
                keep(&recording, process)
            });
            progress.inc(1);
            (index, kept)
        };
        claimed.map(read).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(paths.len());
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    progress.finish_and_clear();
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, kept)| kept).collect()
}

/// Like [`each`], but skips unreadable recordings with a warning. It is an error if none is readable.
pub fn readable<T: Send>(
    paths: &[PathBuf],
    own: &[String],
    keep: impl Fn(&Recording, Process) -> T + Sync,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for kept in each(paths, own, keep) {
        match kept {
            Ok(kept) => all.push(kept),
            Err(error) if paths.len() == 1 => return Err(error),
            Err(error) => crate::warn(&format!("warning: {error:#}")),
        }
    }
    if all.is_empty() {
        bail!("none of the {} recordings could be read", paths.len());
    }
    Ok(all)
}
