//! Why a process cannot be attached to, and what to do about it. gpuleak itself changes no setting.

use anyhow::{Error, Result, anyhow, bail, ensure};
use gpuleak_linux::host;
use gpuleak_linux::proc::{self, Stat};
use std::io;
use std::os::unix::fs::MetadataExt;

const WITHOUT_RIGHTS: &str = "gpuleak.start() in the program's own Python needs no rights";

/// What decides whether the kernel allows ptrace.
#[derive(Clone, Copy)]
struct Rights {
    is_root: bool,
    is_same_user: bool,
    has_capability: bool,
    yama_scope: u32,
}

impl Rights {
    fn over(pid: u32) -> Self {
        const CAP_SYS_PTRACE: u32 = 19;
        let status = proc::text("/proc/self/status").unwrap_or_default();
        let capabilities =
            status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
        Self {
            is_root: host::user_id() == 0,
            is_same_user: proc::folder_of(pid).metadata().is_ok_and(|it| it.uid() == host::user_id()),
            has_capability: capabilities.is_some_and(|all| all >> CAP_SYS_PTRACE & 1 != 0),
            yama_scope: proc::text("/proc/sys/kernel/yama/ptrace_scope")
                .and_then(|it| it.trim().parse().ok())
                .unwrap_or(0),
        }
    }

    /// The cause of a refusal, and what to do next. `again` is the current command line.
    fn refusal(self, again: &str) -> String {
        match self {
            Self { yama_scope: 3.., .. } => "kernel.yama.ptrace_scope is 3, which forbids that until a reboot".into(),
            Self { is_root: true, has_capability: false, .. } => {
                "this container lacks CAP_SYS_PTRACE. Run this as root on the host, with the process's id there, or start \
                 the container with --cap-add SYS_PTRACE"
                    .into()
            }
            Self { is_root: false, is_same_user: false, .. } => format!("it is another user's. Run: sudo {again}"),
            Self { is_root: false, yama_scope: scope @ 1.., .. } => format!(
                "kernel.yama.ptrace_scope is {scope}. Run: sudo {again}, or allow it for all of a user's own processes: sudo \
                 sysctl kernel.yama.ptrace_scope=0"
            ),
            Self { is_root: false, .. } => format!("it has changed its rights, or a sandbox forbids ptrace. Try: sudo {again}"),
            Self { is_root: true, .. } => "a sandbox forbids ptrace. In a container, run this as root on the host".into(),
        }
    }
}

/// Whether a path means to the process what it means here.
pub fn shares_our_files(pid: u32) -> bool {
    let view =
        |folder: &std::path::Path| (folder.join("ns/mnt").read_link().ok(), folder.join("root").read_link().ok());
    view(&proc::folder_of(pid)) == view(proc::SELF.as_ref())
}

/// Turns a failure to reach the process into a message for the user.
pub fn explain(pid: u32, error: &io::Error) -> Error {
    if error.raw_os_error() == Some(libc::ESRCH)
        || Stat::read(&proc::folder_of(pid)).is_none_or(|stat| stat.state == 'Z')
    {
        return anyhow!("process {pid} has ended");
    } else if error.kind() != io::ErrorKind::PermissionDenied {
        return anyhow!("cannot reach process {pid}, which runs on: {error}");
    }
    let program = std::env::current_exe().unwrap_or("gpuleak".into()).display().to_string();
    let words: Vec<_> = [program].into_iter().chain(std::env::args().skip(1)).collect();
    let refusal = Rights::over(pid).refusal(&gpuleak_report::words::command(&words));
    anyhow!("may not trace process {pid}: {refusal}. {WITHOUT_RIGHTS}")
}

/// Checks for every obstacle that can be found without stopping the process.
pub fn check(pid: u32) -> Result<()> {
    let folder = proc::folder_of(pid);
    let Some(stat) = Stat::read(&folder) else {
        bail!("there is no process {pid}. `gpuleak ps` lists those that use a GPU")
    };
    ensure!(stat.state != 'Z', "process {pid} has ended, or its main thread has");
    if let Some(tracer @ 1..) = proc::field(folder.join("status"), "TracerPid") {
        let name = Stat::read(&proc::folder_of(tracer as u32)).map(|it| format!(" ({})", it.name)).unwrap_or_default();
        bail!("process {pid} is being traced by process {tracer}{name}, and can have one tracer only. End that first");
    }
    ensure!(stat.state != 'T', "process {pid} is stopped. Let it go on first: kill -CONT {pid}");
    let mappings = proc::memory_map(&folder).map_err(|error| explain(pid, &error))?;
    std::fs::File::open(folder.join("mem")).map_err(|error| explain(pid, &error))?;
    let has = |prefix| mappings.iter().any(|mapping| mapping.is_named(prefix));
    // Debian's musl has its loader's name only as a link to `libc.so`, which glibc never maps.
    let is_musl = has("ld-musl") || has("libc.so") && !has("libc.so.");
    ensure!(!is_musl, "process {pid} uses musl, and gpuleak needs glibc. `gpuleak ps` shows what it has of a card");
    ensure!(
        has("libc.so.") || has("libc-2."),
        "process {pid} is statically linked, or the kernel's, so it cannot load gpuleak. `gpuleak ps` shows what it has of a card"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Rights;

    #[test]
    fn each_refusal_names_its_cause_and_a_way_past_it() {
        let user = Rights { is_root: false, is_same_user: true, has_capability: false, yama_scope: 0 };
        for (rights, wanted) in [
            (Rights { yama_scope: 1, ..user }, "ptrace_scope is 1. Run: sudo gpuleak attach 7"),
            (Rights { yama_scope: 1, is_same_user: false, ..user }, "another user's. Run: sudo gpuleak attach 7"),
            (Rights { yama_scope: 1, is_root: true, ..user }, "--cap-add SYS_PTRACE"),
            (Rights { yama_scope: 3, is_root: true, has_capability: true, ..user }, "until a reboot"),
        ] {
            let refusal = rights.refusal("gpuleak attach 7");
            assert!(refusal.contains(wanted), "{refusal}");
        }
    }
}
