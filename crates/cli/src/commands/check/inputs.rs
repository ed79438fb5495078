//! The files that `gpuleak check` is given.

use crate::{reading, recordings};
use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuleak_cli::gate::{self, Baseline, Earlier, Suppression};
use gpuleak_recording::read::{Recording, open_regular};
use gpuleak_report::model::Process;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The most that is read of a suppression file, which may be an endless pipe: `<(grep ...)` is allowed.
const MAX_SUPPRESSION_BYTES: u64 = 16 << 20;

const KEEP_HINT: &str = "GPULEAK_KEEP=problems removes a healthy run's recording, so leave it unset for a check";

/// A recording, or all those in a folder.
pub fn recordings_at(path: &Path) -> Result<Vec<PathBuf>> {
    let name = path.display().to_string();
    let is_unit = name.starts_with(char::is_alphabetic) && gate::parse_size(&format!("1{name}")).is_ok();
    match path.try_exists().with_context(|| format!("cannot read {name}"))? {
        true if path.is_dir() => recordings::all_in(path)
            .map_err(|error| if error.is::<io::Error>() { error } else { anyhow!("{error}. {KEEP_HINT}") }),
        true => Ok(vec![path.into()]),
        false if is_unit => bail!("{name} does not exist. If it is a unit, quote the size: --max-peak '2 {name}'"),
        false => bail!(
            "{name} does not exist, so there is no recording. \
             A program leaves one only if it uses CUDA under `gpuleak run`. {KEEP_HINT}"
        ),
    }
}

/// Every suppression, with its file.
pub fn suppressions(files: &[PathBuf]) -> Result<Vec<(&Path, Suppression)>> {
    let mut all = Vec::new();
    for file in files {
        let (name, mut bytes) = (file.display(), Vec::new());
        let read = File::open(file).and_then(|open| open.take(MAX_SUPPRESSION_BYTES + 1).read_to_end(&mut bytes));
        let length_bytes = read.with_context(|| format!("cannot read the suppression file {name}"))?;
        ensure!(length_bytes as u64 <= MAX_SUPPRESSION_BYTES, "{name} is too large to be a suppression file");
        let parsed = gate::parse_suppressions(&bytes).with_context(|| name.to_string())?;
        all.extend(parsed.into_iter().map(|suppression| (file.as_path(), suppression)));
    }
    Ok(all)
}

fn json_report(path: &Path) -> Result<Vec<Earlier>> {
    let mut json = Vec::new();
    open_regular(path)?.read_to_end(&mut json)?;
    Earlier::all_in(&json).context("it is not what `gpuleak report --json` prints")
}

/// A recording as a baseline. Its native names and source lines come from files that have usually changed since, so
/// prefer the JSON report that was written beside it, which still has them.
fn earlier(recording: &Recording, process: Process) -> Result<Earlier> {
    let name = &process.recording;
    let beside = json_report(&Path::new(name).with_extension("json")).unwrap_or_default();
    ensure!(!recording.is_incomplete(), "{name} is incomplete. Record it again");
    if let Some(report) = beside.into_iter().find(|report| report.is_last_word_of(&process)) {
        return Ok(report);
    }
    let has_lost_names = |module: &String| process.blind_spots.iter().any(|blind_spot| blind_spot.contains(module));
    let nameless = process.findings.iter().filter(|finding| finding.place.function.is_none());
    if let Some(module) = nameless
        .flat_map(|finding| &finding.stack)
        .filter_map(|frame| frame.module.as_ref())
        .find(|m| has_lost_names(m))
    {
        bail!(
            "the findings of {name} have no names, as {module} was rebuilt or is gone. Keep the .json file beside it"
        );
    }
    Ok(Earlier::of(&process)?)
}

fn processes_at(path: &Path) -> Result<Vec<Earlier>> {
    let processes = match path.extension() {
        Some(extension) if extension == "json" && !path.is_dir() => json_report(path)?,
        _ => reading::each(&recordings_at(path)?, &[], earlier)
            .into_iter()
            .map(Result::flatten)
            .collect::<Result<_>>()?,
    };
    ensure!(!processes.is_empty(), "it holds no process");
    ensure!(!processes.iter().any(Earlier::is_unknown), "its verdict is unknown. Record it again");
    Ok(processes)
}

/// The baseline at `path`, for the run at `checked`.
pub fn baseline(path: &Path, checked: &Path) -> Result<Baseline> {
    let processes = processes_at(path).with_context(|| format!("cannot use {} as a baseline", path.display()))?;
    let (own, checked) = (path.canonicalize()?, checked.canonicalize()?);
    if own == checked || checked.is_file() && checked.parent() == Some(&own) {
        crate::warn("warning: the run is part of its own baseline, so none of its findings is new");
    }
    Ok(Baseline::new(processes))
}
