//! `gpuleak attach`.

use crate::{inject, reading, recordings, running};
use anyhow::{Context, Result, bail};
use gpuleak_cli::views::held;
use gpuleak_linux::proc::{self, Stat};
use gpuleak_recording::attaching::{ATTACH, Answer};
use gpuleak_report::symbols::Symbolizer;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::time::SystemTime;

/// Show what holds a running job's GPU memory, and watch the job from now on
#[derive(clap::Args)]
pub struct Attach {
    /// The process, or the launcher whose workers use CUDA
    #[arg(value_name = "PID")]
    pid: u32,
    /// Count this installed package or folder as your own code, so that its lines can be blamed
    #[arg(long, value_name = "PACKAGE or FOLDER", value_delimiter = ',')]
    own: Vec<String>,
}

/// Whether the process has the driver's threads, which come with a context and which a forked child lacks.
fn has_drivers_threads(pid: u32) -> bool {
    let threads = proc::folder_of(pid).join("task").read_dir().into_iter().flatten().flatten();
    threads.filter_map(|thread| Stat::read(&thread.path())).any(|it| it.pid != pid && it.name.starts_with("cuda"))
}

/// The pids, among `pid` and its descendants, that use CUDA. A launcher or data loader often loads the driver without a
/// context, so the strongest sign of CUDA use that any of them shows selects the workers.
fn workers(pid: u32) -> Result<Vec<u32>> {
    let has_driver = |&pid: &u32| proc::mappings(proc::folder_of(pid)).iter().any(|it| it.is_named("libcuda.so"));
    let family = running::with_descendants(pid);
    let with_driver: Vec<_> = family.iter().copied().filter(has_driver).collect();
    if with_driver.is_empty() {
        inject::check(pid)?;
        // A launcher may be ours, and its workers another user's.
        family.into_iter().find(|&member| is_hidden(member)).map_or(Ok(()), inject::check)?;
        bail!("neither process {pid} nor any that it started uses CUDA. `gpuleak ps` lists those that do");
    }
    let on_cards = if with_driver.len() > 1 { crate::card_holders::listed_pids() } else { Vec::new() };
    let is_no_fork = |pid| Stat::read(&proc::folder_of(pid)).is_some_and(|stat| !stat.is_plain_fork());
    let signs: [&dyn Fn(u32) -> bool; 3] = [&|pid| on_cards.contains(&pid), &has_drivers_threads, &is_no_fork];
    let mut found = signs.iter().map(|sign| with_driver.iter().copied().filter(|&pid| sign(pid)).collect::<Vec<_>>());
    Ok(found.find(|pids| !pids.is_empty()).unwrap_or(with_driver.clone()))
}

/// Runs `work` for each process at once, and prints the answers in order.
pub fn for_each(pids: &[u32], work: impl Fn(u32) -> Result<String> + Sync) -> Result<ExitCode> {
    let answers: Vec<_> = std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = pids.iter().map(|&pid| scope.spawn(move || work(pid))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    let texts: Vec<_> = answers.iter().flatten().map(String::as_str).collect();
    io::stdout().write_all(texts.join("\n").as_bytes())?;
    answers.iter().filter_map(|answer| answer.as_ref().err()).for_each(|error| crate::warn(&format!("{error:#}")));
    Ok(if texts.len() == pids.len() { ExitCode::SUCCESS } else { ExitCode::from(2) })
}

impl Attach {
    /// This command's own settings, as `gpuleak run` would pass them on.
    fn settings(&self, pid: u32, run: &str) -> Result<Vec<u8>> {
        let mut all = vec![(OsString::from("GPULEAK_RUN"), OsString::from(run))];
        all.extend((!self.own.is_empty()).then(|| ("GPULEAK_OWN".into(), self.own.join(",").into())));
        // Our paths mean nothing in a container, so a process there keeps its own output folder.
        if inject::shares_our_files(pid) {
            all.push(("GPULEAK_DIR".into(), std::path::absolute(recordings::default_folder())?.into()));
        }
        all.extend(
            std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GPULEAK_") && name != "GPULEAK_DIR"),
        );
        Ok(all.iter().flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat()).collect())
    }

    fn attach(&self, pid: u32, run: &str) -> Result<String> {
        // A preloaded process needs no injection, and so no ptrace rights.
        let answer =
            if is_preloaded(pid) { Answer::Preloaded } else { inject::call(pid, ATTACH, &self.settings(pid, run)?)? };
        let news = match answer {
            Answer::Done => "Attached.",
            Answer::Unchanged if running::mapped_by(pid).is_some() => "It was attached already.",
            Answer::AwaitsCuda | Answer::Unchanged => {
                return Ok(format!(
                    "gpuleak: process {pid} has not used CUDA yet. It is recorded from its first use.\n"
                ));
            }
            Answer::Preloaded => {
                bail!("process {pid} was started under gpuleak, and is watched already. Run: gpuleak report {pid}")
            }
            Answer::Busy => bail!("another gpuleak is attaching to process {pid}, or detaching. Try again"),
            Answer::Failed => bail!("process {pid} could make no recording, and runs on. Its stderr says why"),
        };
        let recording =
            || running::mapped_by(pid).with_context(|| format!("process {pid} has ended, or lost its recording"));
        // The path leads through `/proc`, so the process's end would otherwise look like a wrong path.
        let (_, process) = reading::one(&recording()?, &mut Symbolizer::default(), &[])
            .or_else(|error| recording().and(Err(error)))?;
        let rank = process.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
        let shown = held::now(&process, &format!("{rank}process {pid}: "));
        Ok(format!(
            "{shown}  {news} For the lines that add to it: gpuleak report {pid}. To stop: gpuleak detach {pid}\n"
        ))
    }

    pub fn execute(self) -> Result<ExitCode> {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let run = format!("attach-{started}-{}", std::process::id());
        for_each(&workers(proc::process_of(self.pid))?, |pid| self.attach(pid, &run))
    }
}

fn is_hidden(pid: u32) -> bool {
    proc::memory_map(proc::folder_of(pid)).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

fn is_preloaded(pid: u32) -> bool {
    let environment = proc::Environment::read(&proc::folder_of(pid));
    inject::is_loaded_in(pid) && environment.variable("LD_PRELOAD").is_some_and(|list| list.contains("libgpuleak"))
}
