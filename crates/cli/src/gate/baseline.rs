//! An earlier run's findings and peaks, in a form that survives edits, rebuilds and another checkout folder.

use gpuleak_recording::Memory;
use gpuleak_report::model::{Finding, How, Process, Verdict};
use gpuleak_secrets::{mask_command, mask_source};
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// What a baseline needs of one process in a JSON report.
#[derive(Debug, Deserialize)]
pub struct Earlier {
    pid: u32,
    started_unix_ms: u64,
    command: Vec<String>,
    end: EarlierEnd,
    verdict: Verdict,
    findings: Vec<EarlierFinding>,
    devices: Vec<EarlierDevice>,
}

#[derive(Debug, Deserialize)]
struct EarlierEnd {
    how: How,
}

#[derive(Debug, Deserialize)]
struct EarlierDevice {
    peak_bytes: u64,
}

#[derive(Debug, Deserialize)]
struct EarlierFinding {
    #[serde(flatten)]
    identity: Identity,
    memory: Memory,
    bytes: u64,
}

/// What identifies a finding across runs. Its line number and its device are left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Identity {
    kind: Verdict,
    file: Option<String>,
    function: Option<String>,
    source: Option<String>,
    address: Option<String>,
}

impl Earlier {
    /// The processes of a JSON report.
    pub fn all_in(json: &[u8]) -> serde_json::Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Report {
            processes: Vec<Earlier>,
        }
        Ok(serde_json::from_slice::<Report>(json)?.processes)
    }

    /// A process that was just judged.
    pub fn of(process: &Process) -> serde_json::Result<Self> {
        serde_json::from_slice(&serde_json::to_vec(process)?)
    }

    /// Whether this is the report that `process` wrote as it ended.
    pub fn is_last_word_of(&self, process: &Process) -> bool {
        (self.pid, self.started_unix_ms) == (process.pid, process.started_unix_ms)
            && matches!(self.end.how, How::Exit | How::Signal)
    }

    /// Whether it could not be judged.
    pub fn is_unknown(&self) -> bool {
        self.verdict == Verdict::Unknown
    }
}

/// Whether two reported paths mean one file. An absolute path depends on the checkout, so then only names are compared.
fn is_same_file(one: &Path, other: &Path) -> bool {
    match one.is_relative() && other.is_relative() {
        true => one.ends_with(other) || other.ends_with(one),
        false => one.file_name() == other.file_name(),
    }
}

impl Identity {
    fn fits(&self, finding: &Finding) -> bool {
        let place = &finding.place;
        let is_same_kind = self.kind == finding.kind || finding.kind == Verdict::Unfreed && self.kind == Verdict::Leak;
        let is_same_code = match (&self.file, &place.file, &self.function) {
            (Some(one), Some(other), _) => is_same_file(one.as_ref(), other.as_ref()),
            (.., Some(_)) => true,
            _ => self.address.is_some() && self.address == place.address,
        };
        let unspaced = |text: &String| mask_source(text).split_whitespace().collect::<String>();
        let is_same_text = self.source.iter().zip(&place.source).all(|(one, other)| unspaced(one) == unspaced(other));
        is_same_kind && self.function == place.function && is_same_code && is_same_text
    }
}

/// A command without its folders, which differ between checkouts, and without secrets, which a baseline may have.
fn without_folders(command: &[String]) -> Vec<String> {
    mask_command(command).iter().map(|word| word.rsplit('/').next().unwrap_or(word).into()).collect()
}

/// The findings and peaks of an earlier run.
#[derive(Debug)]
pub struct Baseline {
    /// The known findings with their bytes, the smallest first.
    known: Vec<(u64, Memory, Identity)>,
    peak_bytes_by_command: HashMap<Vec<String>, u64>,
}

impl Baseline {
    /// A finding that many processes share is kept once, at its largest, so that more ranks do not allow more bytes.
    pub fn new(processes: Vec<Earlier>) -> Self {
        let (mut largest, mut peak_bytes_by_command) = (BTreeMap::new(), HashMap::new());
        for process in processes {
            let peak_bytes = peak_bytes_by_command.entry(without_folders(&process.command)).or_insert(0);
            *peak_bytes = process.devices.iter().map(|device| device.peak_bytes).fold(*peak_bytes, u64::max);
            let mut repeats = BTreeMap::new();
            for EarlierFinding { identity, memory, bytes } in process.findings {
                let repeat = *repeats.entry((memory, identity.clone())).and_modify(|seen| *seen += 1).or_insert(0);
                let most_bytes = largest.entry((memory, identity, repeat)).or_insert(0);
                *most_bytes = bytes.max(*most_bytes);
            }
        }
        let mut known: Vec<_> = largest.into_iter().map(|((memory, line, _), bytes)| (bytes, memory, line)).collect();
        known.sort();
        Self { known, peak_bytes_by_command }
    }

    /// The highest peak of the same command or, if that did not run, of any.
    pub fn peak_bytes_of(&self, command: &[String]) -> u64 {
        let peaks = &self.peak_bytes_by_command;
        peaks.get(&without_folders(command)).or_else(|| peaks.values().max()).copied().unwrap_or(0)
    }

    /// The baseline's size for each of one process's findings, if it has one. Each known finding matches at most one
    /// new one, preferably as the smallest known size for which `allows(known, new)` holds.
    pub fn bytes_of(&self, findings: &[Finding], allows: impl Fn(u64, u64) -> bool) -> Vec<Option<u64>> {
        let mut unclaimed: Vec<_> = self.known.iter().collect();
        let mut claim = |finding: &Finding, must_allow: bool| {
            let position = unclaimed.iter().position(|(bytes, memory, identity)| {
                *memory == finding.memory
                    && (!must_allow || allows(*bytes, finding.amount.bytes))
                    && identity.fits(finding)
            })?;
            Some(unclaimed.remove(position).0)
        };
        let allowed: Vec<_> = findings.iter().map(|finding| claim(finding, true)).collect();
        allowed.into_iter().zip(findings).map(|(bytes, finding)| bytes.or_else(|| claim(finding, false))).collect()
    }
}
