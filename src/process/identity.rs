//! Who this process is: its command, host, job and rank.

use super::settings::{Settings, variable};
use gpuleak_recording::host;
use gpuleak_recording::notes::Process;
use std::path::Path;

fn job() -> String {
    let slurm = || {
        let job = variable("SLURM_JOB_ID")?;
        Some(variable("SLURM_STEP_ID").map_or_else(|| job.clone(), |step| format!("{job}.{step}")))
    };
    let others =
        ["PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "GPULEAK_RUN"];
    variable("GPULEAK_JOB")
        .or_else(slurm)
        // torchrun's id is "none" unless one was given.
        .or_else(|| others.into_iter().filter_map(variable).find(|id| id != "none"))
        // SAFETY: takes nothing and cannot fail.
        .unwrap_or_else(|| format!("pgid-{}", unsafe { libc::getpgrp() }))
}

fn rank() -> Option<u32> {
    let names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    names.into_iter().find_map(|name| variable(name)?.parse().ok())
}

fn command() -> Vec<String> {
    const MAX_BYTES: usize = 8192;
    let mut bytes = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    bytes.truncate(MAX_BYTES);
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

pub fn describe(settings: &Settings, folder: &Path, started_unix_ms: u64) -> Process {
    Process {
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        host: host::name(),
        boot_id: host::boot_id(),
        job: job(),
        rank: rank(),
        command: command(),
        folder: folder.to_string_lossy().into_owned(),
        started_unix_ms,
        own: settings.own.clone(),
    }
}

/// `PROGRAM-HOST-PID`, in characters that are safe in a file name.
pub fn file_stem(process: &Process) -> String {
    let safe = |text: &str| -> String {
        text.chars().take(48).map(|c| if c.is_ascii_alphanumeric() || "._-+".contains(c) { c } else { '_' }).collect()
    };
    let program = process.command.first().and_then(|path| path.rsplit('/').next()).filter(|name| !name.is_empty());
    format!(
        "{}-{}-{}",
        safe(program.unwrap_or("program").trim_start_matches(['.', '-'])),
        safe(&process.host),
        process.pid
    )
}
