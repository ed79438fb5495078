//! Finding a holder's recording, and the lines in it that hold most.

use super::processes::Process;
use crate::{reading, recordings};
use gpuleak_linux::host;
use gpuleak_linux::proc::Environment;
use gpuleak_recording::read::process_of;
use gpuleak_recording::{Memory, notes};
use gpuleak_report::model::{Holding, PurposeBytes};
use gpuleak_report::symbols::Symbolizer;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const LINES: usize = 5;
/// The kernel's start times and a recording's come from different clocks.
const CLOCK_SLACK_MS: u64 = 2000;

/// The recordings that this machine made since it booted. Each folder is read once.
pub struct Archive {
    common_folders: Vec<PathBuf>,
    by_folder: RefCell<HashMap<PathBuf, Vec<(PathBuf, notes::Process)>>>,
}

/// The folders that the process would record into, relative to its working folder and to its `PWD`.
fn folders_of(process: &Process) -> Vec<PathBuf> {
    let environment = Environment::read(&process.folder);
    let folder = environment.variable("GPULEAK_DIR").filter(|folder| !folder.is_empty()).unwrap_or("gpuleak-out");
    let starts = [process.folder.join("cwd").read_link().ok(), environment.variable("PWD").map(PathBuf::from)];
    starts.into_iter().flatten().map(|start| start.join(gpuleak_recording::folders::expand_home(folder))).collect()
}

fn made_here(folder: &Path) -> Vec<(PathBuf, notes::Process)> {
    let here = (host::name(), host::boot_id());
    let paths = recordings::all_in(folder).unwrap_or_default().into_iter();
    let all = paths.filter_map(|path| process_of(&path).ok().map(|recorded| (path, recorded)));
    all.filter(|(_, recorded)| recorded.host == here.0 && recorded.boot_id == here.1).collect()
}

impl Archive {
    pub fn new(folder: Option<PathBuf>) -> Self {
        let common_folders = folder.into_iter().chain([recordings::default_folder()]).collect();
        Self { common_folders, by_folder: RefCell::default() }
    }

    /// The recording of `pid`, which is `process` itself or the process that it was forked from. Pids are reused, so
    /// the start times must agree, and for a fork the command too.
    pub fn find(&self, pid: u32, process: &Process) -> Option<PathBuf> {
        let fits = |recorded: &notes::Process| match process.started_unix_ms {
            Some(ms) if pid == process.pid => recorded.started_unix_ms + CLOCK_SLACK_MS >= ms,
            ms => {
                // A process that has set its title shows a one-word command, while its recording has the original.
                (recorded.command == process.command
                    || process.command.iter().skip(1).all(String::is_empty) && process.command.len() > 1)
                    && ms.is_none_or(|ms| recorded.started_unix_ms <= ms + CLOCK_SLACK_MS)
            }
        };
        let mut by_folder = self.by_folder.borrow_mut();
        let mut found = Vec::new();
        for folder in self.common_folders.iter().cloned().chain(folders_of(process)) {
            let all = by_folder.entry(folder).or_insert_with_key(|folder| made_here(folder)).iter();
            found.extend(all.filter(|(_, recorded)| recorded.pid == pid && fits(recorded)).cloned());
        }
        found.into_iter().max_by_key(|(_, recorded)| recorded.started_unix_ms).map(|(path, _)| path)
    }
}

/// The purposes, and the lines that hold most, on the card with this UUID. `None` if the recording has nothing on that card.
pub fn on_card(path: &Path, uuid: Option<&str>) -> Option<(Vec<PurposeBytes>, Vec<Holding>)> {
    let (_, process) = reading::one(path, &mut Symbolizer::default(), &[])
        .inspect_err(|error| crate::warn(&format!("warning: {error:#}")))
        .ok()?;
    // A MIG instance has a UUID of its own, and a process that uses one sees no other card.
    let is_on_card = |used: &str| Some(used) == uuid || used.starts_with("MIG-");
    let device = process.devices.iter().find(|device| device.uuid.as_deref().is_some_and(is_on_card))?;
    let mut lines: Vec<Holding> = Vec::new();
    let on_card =
        process.sites.iter().filter(|site| site.device == Some(device.index) && site.memory == Memory::Device);
    for site in on_card.filter(|site| !site.segment && !site.imported && site.live_bytes > 0) {
        match lines.iter_mut().find(|line| line.place == site.place) {
            Some(line) => line.bytes += site.live_bytes,
            None => {
                lines.push(Holding { place: site.place.clone(), bytes: site.live_bytes, held_by: site.held_by.clone() })
            }
        }
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.bytes));
    lines.truncate(LINES);
    Some((device.by_purpose.clone(), lines))
}
