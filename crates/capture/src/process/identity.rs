//! Who this process is: its command, host, job and rank.

use super::lineage::{self, Ancestor};
use super::origin;
use super::settings::{Settings, variable};
use gpuleak_linux::host;
use gpuleak_linux::launcher::{rank_by, schedulers_job};
use gpuleak_recording::notes::Process;
use std::hash::{BuildHasher, Hash, RandomState};

/// A hash of something that has a meaning only on this machine, and in its namespace of this kind.
fn local_id(namespace: &str, thing: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one((host::boot_id(), lineage::namespace(namespace), thing))
}

/// Where a launcher without a job id, such as a plain `torchrun`, told the ranks to meet.
fn rendezvous(launched: &Ancestor) -> Option<String> {
    let (address, port) =
        launched.variable("RANK").and(launched.variable("MASTER_ADDR")).zip(launched.variable("MASTER_PORT"))?;
    let is_local = address == "localhost" || address == "::1" || address.starts_with("127.");
    Some(if is_local { format!("port-{port}-{:08x}", local_id("net", ()) as u32) } else { format!("{address}:{port}") })
}

/// A job id from the process group of whatever started this, as launchers and servers give each worker its own.
fn process_group(launched: &Ancestor) -> String {
    let launcher = rank_by(|name| launched.variable(name)).and_then(|_| launched.parent());
    format!("pgid-{}-{:08x}", launcher.as_ref().unwrap_or(launched).stat.group, local_id("pid", ()) as u32)
}

fn job(launched: Option<&Ancestor>) -> String {
    variable("GPULEAK_JOB")
        .or_else(|| schedulers_job(variable))
        .or_else(|| rendezvous(launched?))
        .or_else(|| variable("GPULEAK_RUN"))
        .or_else(|| launched.map(process_group))
        // SAFETY: takes nothing and cannot fail.
        .unwrap_or_else(|| format!("pgid-{}", unsafe { libc::getpgrp() }))
}

fn command(arguments: &[u8]) -> Vec<String> {
    // Masking comes first, since a secret that is cut in two may no longer look like one.
    let masked =
        gpuleak_secrets::mask_command(String::from_utf8_lossy(arguments).split_terminator('\0')).join("\0") + "\0";
    String::from_utf8_lossy(&masked.as_bytes()[..masked.len().min(origin::COMMAND_BYTES)])
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// The command of the nearest ancestor that is no worker, and has not rewritten its title.
fn job_command(lineage: &[Ancestor]) -> Vec<String> {
    let own_program = lineage.iter().skip(1).take_while(|it| it.has_our_executable()).filter(|it| !it.is_retitled());
    own_program.map(|it| command(&it.arguments)).find(|it| !Process::is_spawned_by(it)).unwrap_or_default()
}

pub fn describe(settings: &Settings) -> Process {
    let (origin, own_command) = (origin::get(), command(&origin::get().arguments));
    let (pid, lineage) = (std::process::id(), lineage::under_gpuleak());
    let first_rank = |ancestor: &Ancestor| rank_by(|name| ancestor.variable(name));
    let launched =
        lineage.chunk_by(|child, parent| first_rank(child) == first_rank(parent)).next().and_then(<[_]>::last);
    let further_ancestors = lineage.iter().skip(2).map(|ancestor| ancestor.stat.pid);
    Process {
        pid,
        id: RandomState::new().hash_one((pid, std::time::Instant::now())),
        ancestor_pids: [std::os::unix::process::parent_id()].into_iter().chain(further_ancestors).collect(),
        launch: local_id("pid", launched.map_or((pid, 0), |launched| (launched.stat.pid, launched.stat.start_time))),
        host: host::name(),
        boot_id: host::boot_id(),
        job: job(launched),
        is_job_named: variable("GPULEAK_JOB").is_some(),
        rank: rank_by(variable),
        job_command: if Process::is_spawned_by(&own_command) { job_command(&lineage) } else { Vec::new() },
        command: own_command,
        folder: origin.folder.to_string_lossy().into_owned(),
        started_unix_ms: origin.unix_ms,
        own: settings.own.clone(),
        has_older_memory: super::attachment::has_older_memory() && origin.pid == pid,
        ..Process::default()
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
