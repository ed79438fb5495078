//! Every system call that names a file, one row each, and the filter that stops the program at those.

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use std::ffi::{c_int, c_long};

/// Whether a link at the end of a path is followed. The numbers are an argument's position and a flag in it.
#[derive(Clone, Copy)]
pub enum Follow {
    Yes,
    No,
    Unless(usize, i32),
    If(usize, i32),
}

/// The positions of the arguments that name a file. Without a path, the descriptor is the file's own.
#[derive(Clone, Copy)]
pub struct Operand {
    pub descriptor: Option<usize>,
    pub path: Option<usize>,
    pub follow: Follow,
}

/// What a call does. A number is the position of its flags.
#[derive(Clone, Copy)]
pub enum Effect {
    Reads(Operand),
    Opens(Operand, Option<usize>),
    Creates(Operand),
    Truncates(Operand),
    /// It changes a file's mode, owner, times or extended attributes.
    Changes(Operand),
    Links(Operand, Operand),
    Unlinks(Operand, Option<usize>),
    #[cfg(target_arch = "x86_64")]
    RemovesFolder(Operand),
    Renames(Operand, Operand, Option<usize>),
    Lists,
    GivesWorkingFolder,
    Binds,
    Connects,
    Sends,
    /// The call would bypass this table, so it fails with `ENOSYS`. Programs then fall back, as on an old kernel.
    Missing,
    /// The call would change what paths mean, so it is refused.
    ChangesMounts,
}

use Effect::{Binds, Changes, ChangesMounts, Connects, Creates, GivesWorkingFolder, Links, Lists, Missing};
use Effect::{Opens, Reads, Renames, Sends, Truncates, Unlinks};
use Follow::{If, No, Unless, Yes};

const fn path(position: usize, follow: Follow) -> Operand {
    Operand { descriptor: None, path: Some(position), follow }
}

const fn at(position: usize, follow: Follow) -> Operand {
    Operand { descriptor: Some(position), path: Some(position + 1), follow }
}

const OPEN_FILE: Operand = Operand { descriptor: Some(0), path: None, follow: Yes };
const NOFOLLOW: i32 = libc::AT_SYMLINK_NOFOLLOW;

// From 424 on, calls have the same number everywhere. The `libc` crate does not name these yet.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

const CALLS: &[(c_long, Effect)] = &[
    (libc::SYS_openat, Opens(at(0, Unless(2, libc::O_NOFOLLOW)), Some(2))),
    (libc::SYS_newfstatat, Reads(at(0, Unless(3, NOFOLLOW)))),
    (libc::SYS_statx, Reads(at(0, Unless(2, NOFOLLOW)))),
    (libc::SYS_faccessat, Reads(at(0, Yes))),
    (libc::SYS_faccessat2, Reads(at(0, Unless(3, NOFOLLOW)))),
    (libc::SYS_readlinkat, Reads(at(0, No))),
    (libc::SYS_statfs, Reads(path(0, Yes))),
    (libc::SYS_chdir, Reads(path(0, Yes))),
    (libc::SYS_execve, Reads(path(0, Yes))),
    (libc::SYS_execveat, Reads(at(0, Unless(4, NOFOLLOW)))),
    (libc::SYS_getxattr, Reads(path(0, Yes))),
    (libc::SYS_lgetxattr, Reads(path(0, No))),
    (libc::SYS_listxattr, Reads(path(0, Yes))),
    (libc::SYS_llistxattr, Reads(path(0, No))),
    (libc::SYS_inotify_add_watch, Reads(path(1, Unless(2, libc::IN_DONT_FOLLOW as i32)))),
    (libc::SYS_mkdirat, Creates(at(0, No))),
    (libc::SYS_mknodat, Creates(at(0, No))),
    (libc::SYS_symlinkat, Creates(at(1, No))),
    (libc::SYS_truncate, Truncates(path(0, Yes))),
    (libc::SYS_fchmodat, Changes(at(0, Yes))),
    (SYS_FCHMODAT2, Changes(at(0, Unless(3, NOFOLLOW)))),
    (libc::SYS_fchownat, Changes(at(0, Unless(4, NOFOLLOW)))),
    (libc::SYS_utimensat, Changes(at(0, Unless(3, NOFOLLOW)))),
    (libc::SYS_setxattr, Changes(path(0, Yes))),
    (libc::SYS_lsetxattr, Changes(path(0, No))),
    (libc::SYS_removexattr, Changes(path(0, Yes))),
    (libc::SYS_lremovexattr, Changes(path(0, No))),
    (libc::SYS_fchmod, Changes(OPEN_FILE)),
    (libc::SYS_fchown, Changes(OPEN_FILE)),
    (libc::SYS_fsetxattr, Changes(OPEN_FILE)),
    (libc::SYS_fremovexattr, Changes(OPEN_FILE)),
    (libc::SYS_linkat, Links(at(0, If(4, libc::AT_SYMLINK_FOLLOW)), at(2, No))),
    (libc::SYS_unlinkat, Unlinks(at(0, No), Some(2))),
    (libc::SYS_renameat2, Renames(at(0, No), at(2, No), Some(4))),
    (libc::SYS_getdents64, Lists),
    (libc::SYS_getcwd, GivesWorkingFolder),
    (libc::SYS_bind, Binds),
    (libc::SYS_connect, Connects),
    (libc::SYS_sendto, Sends),
    (libc::SYS_openat2, Missing),
    (libc::SYS_open_by_handle_at, Missing),
    (libc::SYS_io_uring_setup, Missing),
    (SYS_SETXATTRAT, Missing),
    (SYS_REMOVEXATTRAT, Missing),
    (SYS_FILE_SETATTR, Missing),
    (libc::SYS_mount, ChangesMounts),
    (libc::SYS_umount2, ChangesMounts),
    (libc::SYS_move_mount, ChangesMounts),
    (libc::SYS_chroot, ChangesMounts),
    (libc::SYS_pivot_root, ChangesMounts),
    (libc::SYS_setns, ChangesMounts),
];

#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[(c_long, Effect)] = &[(38, Renames(at(0, No), at(2, No), None))];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Effect)] = &[
    (libc::SYS_open, Opens(path(0, Unless(1, libc::O_NOFOLLOW)), Some(1))),
    (libc::SYS_creat, Opens(path(0, Yes), None)),
    (libc::SYS_stat, Reads(path(0, Yes))),
    (libc::SYS_lstat, Reads(path(0, No))),
    (libc::SYS_access, Reads(path(0, Yes))),
    (libc::SYS_readlink, Reads(path(0, No))),
    (libc::SYS_mkdir, Creates(path(0, No))),
    (libc::SYS_mknod, Creates(path(0, No))),
    (libc::SYS_symlink, Creates(path(1, No))),
    (libc::SYS_chmod, Changes(path(0, Yes))),
    (libc::SYS_chown, Changes(path(0, Yes))),
    (libc::SYS_lchown, Changes(path(0, No))),
    (libc::SYS_utime, Changes(path(0, Yes))),
    (libc::SYS_utimes, Changes(path(0, Yes))),
    (libc::SYS_futimesat, Changes(at(0, Yes))),
    (libc::SYS_link, Links(path(0, No), path(1, No))),
    (libc::SYS_unlink, Unlinks(path(0, No), None)),
    (libc::SYS_rmdir, Effect::RemovesFolder(path(0, No))),
    (libc::SYS_rename, Renames(path(0, No), path(1, No), None)),
    (libc::SYS_renameat, Renames(at(0, No), at(2, No), None)),
    (libc::SYS_getdents, Lists),
];

pub fn effect_of(number: c_long) -> Option<Effect> {
    CALLS.iter().chain(OLDER_CALLS).find(|row| row.0 == number).map(|row| row.1)
}

/// An argument's position, and a flag in it with which the call needs no stop.
fn passing_flag(number: c_long) -> Option<(u8, c_int)> {
    match number {
        // NCCL sends with `MSG_DONTWAIT` and web clients do not, so such sends need no stop.
        libc::SYS_sendto => Some((3, libc::MSG_DONTWAIT)),
        // The C library's `fstat` uses this flag and names no file. It would be a sixth of the stops in imports.
        libc::SYS_newfstatat => Some((3, libc::AT_EMPTY_PATH)),
        _ => None,
    }
}

pub struct Filter(BpfProgram);

impl Filter {
    pub fn new() -> anyhow::Result<Self> {
        let rule = |&(number, _): &(c_long, Effect)| {
            let lacks = |(position, flag): (u8, c_int)| {
                let is_clear = SeccompCmpOp::MaskedEq(flag as u64);
                SeccompRule::new(vec![SeccompCondition::new(position, SeccompCmpArgLen::Dword, is_clear, 0)?])
            };
            anyhow::Ok((number, Vec::from_iter(passing_flag(number).map(lacks).transpose()?)))
        };
        let rules = CALLS.iter().chain(OLDER_CALLS).map(rule).collect::<anyhow::Result<_>>()?;
        let arch = std::env::consts::ARCH.try_into()?;
        Ok(Self(SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), arch)?.try_into()?))
    }

    /// Installs the filter in the calling process, which must have its tracer by now.
    pub fn apply(&self) -> anyhow::Result<()> {
        Ok(seccompiler::apply_filter(&self.0)?)
    }
}
