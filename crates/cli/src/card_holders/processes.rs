//! What `/proc` shows of each process.

use gpuleak_linux::host;
use gpuleak_linux::proc::{self, Stat};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const NVIDIA_MAJOR: u32 = 195;
const PF_KTHREAD: u64 = 0x20_0000;

/// The driver's nodes that a process has open.
#[derive(Default)]
pub struct OpenNodes {
    pub minors: BTreeSet<u32>,
    /// CUDA opens `nvidia-uvm`. Display servers and monitors do not.
    pub has_cuda: bool,
}

pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    /// The main thread's state letter.
    pub state: char,
    /// The state letters of the threads that have not ended.
    pub live_threads: Vec<char>,
    /// Whether it has the threads that `cuInit` starts, which a fork does not copy.
    pub has_driver_threads: bool,
    pub name: String,
    pub command: Vec<String>,
    pub uid: Option<u32>,
    pub started_unix_ms: Option<u64>,
    /// `None` if its descriptors may not be read.
    pub open: Option<OpenNodes>,
    /// The `/proc` folder of a live thread. A zombie's own folder is empty.
    pub folder: PathBuf,
    flags: u64,
    stack_address: u64,
}

fn open_nodes(folder: &Path) -> Option<OpenNodes> {
    let (devices, mut open) = (super::system_path("dev"), OpenNodes::default());
    for descriptor in folder.join("fd").read_dir().ok()?.flatten().map(|entry| entry.path()) {
        // Check the link's name before any `stat`, which never returns for a file on a dead network mount.
        let target = match descriptor.read_link() {
            Ok(target) => target,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_) => continue,
        };
        let name = target.strip_prefix(&devices).ok().and_then(|name| name.to_str()?.strip_prefix("nvidia"));
        let Some(suffix) = name.map(|name| name.trim_end_matches(" (deleted)")) else { continue };
        open.has_cuda |= suffix == "-uvm";
        if let Ok(number) = suffix.parse() {
            // A container may rename a card's node, so prefer the node's minor number to the one in its name.
            let node = descriptor.metadata().ok().filter(|node| node.file_type().is_char_device());
            let id = node.map(|node| node.rdev()).filter(|&id| libc::major(id) == NVIDIA_MAJOR);
            open.minors.insert(id.map_or(number, |id| libc::minor(id)));
        }
    }
    Some(open)
}

fn boot_unix_ms() -> Option<u64> {
    let uptime_s: f64 = proc::text("/proc/uptime")?.split(' ').next()?.parse().ok()?;
    (SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis() as u64).checked_sub((uptime_s * 1000.0) as u64)
}

impl Process {
    /// `None` for a kernel thread, and for a process that has no thread left.
    fn read(pid: u32, boot_unix_ms: Option<u64>) -> Option<Self> {
        const MS_A_TICK: u64 = 10;
        let home = proc::folder_of(pid);
        let stat = Stat::read(&home).filter(|stat| stat.flags & PF_KTHREAD == 0)?;
        let threads = home.join("task").read_dir().ok()?.flatten().map(|entry| entry.path());
        let threads = threads.filter_map(|folder| Some((Stat::read(&folder)?, folder)));
        let live: Vec<_> = threads.filter(|(thread, _)| !matches!(thread.state, 'Z' | 'X')).collect();
        let (_, first_live) = live.first()?;
        let folder = if stat.state == 'Z' { first_live.clone() } else { home };
        let status = proc::text(folder.join("status")).unwrap_or_default();
        let uid = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().next()?.parse().ok());
        let command = proc::text(folder.join("cmdline")).unwrap_or_default();
        let started_ms = Some(stat.start_time * MS_A_TICK).filter(|&ms| ms > 0);
        Some(Self {
            pid,
            parent: stat.parent,
            group: stat.group,
            session: stat.session,
            state: stat.state,
            live_threads: live.iter().map(|(thread, _)| thread.state).collect(),
            has_driver_threads: live.iter().any(|(other, _)| other.name != stat.name && other.name.starts_with("cuda")),
            command: gpuleak_secrets::mask_command(command.split_terminator('\0')),
            uid,
            started_unix_ms: boot_unix_ms.zip(started_ms).map(|(boot_ms, ms)| boot_ms + ms),
            open: open_nodes(&folder),
            folder,
            flags: stat.flags,
            stack_address: stat.stack_address,
            name: stat.name,
        })
    }

    /// Whether the process has the card with this minor number open. `None` stands for any card.
    pub fn has_open(&self, minor: Option<u32>) -> bool {
        self.open.iter().flat_map(|open| &open.minors).any(|&open| minor.is_none_or(|minor| minor == open))
    }

    /// Whether both processes descend by forks from one `exec`. A fork keeps the randomised address of its stack.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        match (self.stack_address, other.stack_address) {
            (0, _) | (_, 0) => self.command == other.command,
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether it is in the process group or session that `pid` led.
    pub fn was_led_by(&self, pid: u32) -> bool {
        pid != 0 && pid != self.pid && [self.group, self.session].contains(&pid)
    }

    pub fn user(&self) -> Option<String> {
        let uid = self.uid?;
        // SAFETY: no other thread looks users up, and the name is copied before the next lookup.
        let name = unsafe { libc::getpwuid(uid).as_ref().map(|entry| CStr::from_ptr(entry.pw_name).to_owned()) };
        Some(name.map_or(uid.to_string(), |name| name.to_string_lossy().into_owned()))
    }

    pub fn needs_root_to_kill(&self) -> bool {
        let us = host::user_id();
        us != 0 && self.uid != Some(us)
    }
}

/// Every process but gpuleak itself, which has the cards open only because it uses NVML.
pub struct Processes {
    by_pid: BTreeMap<u32, Process>,
    /// Whether the kernel reports process flags. Some sandboxes' kernels give 0 for every process.
    has_flags: bool,
}

impl Processes {
    pub fn scan() -> io::Result<Self> {
        let boot_unix_ms = boot_unix_ms();
        let pids = proc::pids()?;
        let others = pids.filter(|&pid| pid != std::process::id());
        let by_pid: BTreeMap<_, _> = others.filter_map(|pid| Some((pid, Process::read(pid, boot_unix_ms)?))).collect();
        Ok(Self { has_flags: by_pid.values().any(|process| process.flags != 0), by_pid })
    }

    pub fn all(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values()
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    pub fn is_using_a_card(&self, pid: u32) -> bool {
        self.get(pid).is_some_and(|process| process.open.is_none() || process.has_open(None))
    }

    /// Whether it was forked and has not started CUDA itself, so that any card it has open is inherited.
    pub fn is_plain_fork(&self, process: &Process) -> bool {
        let was_forked = if self.has_flags {
            process.flags & proc::PF_FORKNOEXEC != 0
        } else {
            // A process that started CUDA itself has several threads.
            process.live_threads.len() == 1 || self.get(process.parent).is_some_and(|parent| process.is_copy_of(parent))
        };
        was_forked && !process.has_driver_threads
    }

    /// Whether `/proc` hides some processes, as when it is mounted with `hidepid`.
    pub fn are_some_hidden(&self) -> bool {
        self.get(1).is_none() && std::process::id() != 1
    }

    /// Whether the process exists though `/proc` does not show it.
    pub fn is_hidden(&self, pid: u32) -> bool {
        // SAFETY: only asks about a process.
        pid != 0 && !Path::new(&format!("/proc/{pid}/stat")).exists() && unsafe { libc::getpgid(pid as i32) } >= 0
    }
}
