//! `gpuleak detach`.

use super::attach::for_each;
use crate::{inject, running};
use anyhow::{Result, bail};
use gpuleak_linux::proc;
use gpuleak_recording::attaching::{Answer, DETACH};
use gpuleak_report::printable;
use std::process::ExitCode;

/// Stop watching a job that gpuleak attached to, and put its calls back
#[derive(clap::Args)]
pub struct Detach {
    /// The process, or the launcher of several
    #[arg(value_name = "PID")]
    pid: u32,
}

fn detach(pid: u32) -> Result<String> {
    let recording = running::mapped_by(pid).map(|path| format!(" For what it saw: gpuleak report {}", path.display()));
    Ok(match inject::call(pid, DETACH, &[])? {
        Answer::Done => format!("gpuleak: detached from process {pid}.{}\n", printable(&recording.unwrap_or_default())),
        Answer::Preloaded => bail!("process {pid} was started under gpuleak, which cannot be undone while it runs"),
        Answer::Busy => bail!("another gpuleak is attaching to process {pid}, or detaching. Try again"),
        Answer::Failed => bail!("detaching from process {pid} failed, and it runs on. Its stderr says why"),
        Answer::Unchanged | Answer::AwaitsCuda => format!("gpuleak: process {pid} is not attached.\n"),
    })
}

impl Detach {
    pub fn execute(self) -> Result<ExitCode> {
        let pid = proc::process_of(self.pid);
        // A forked child has the library too, but needs detaching only if it is recording.
        let is_watched =
            |&member: &u32| inject::is_loaded_in(member) && (member == pid || running::mapped_by(member).is_some());
        let watched: Vec<_> = running::with_descendants(pid).into_iter().filter(is_watched).collect();
        if watched.is_empty() {
            inject::check(pid)?;
            bail!("gpuleak is attached neither to process {pid} nor to any that it started");
        }
        for_each(&watched, detach)
    }
}
