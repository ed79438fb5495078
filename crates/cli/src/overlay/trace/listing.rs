//! Listing a folder. The kernel gives the real entries, less those that are gone, and the new ones follow at the end.

use crate::overlay::files::Files;
use crate::ptrace::Tracee;
use gpuleak_linux::proc;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString, c_long};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// An entry starts with its inode, its position and its length. getdents(2) has both layouts.
const LENGTH_AT: usize = 16;
const HEAD_BYTES: usize = 18;

/// One pass over a folder.
struct Pass {
    place: PathBuf,
    /// The added entries as of the pass's start, so that a loop that renames each file does not meet the new names.
    added: Vec<(OsString, u64)>,
    has_ended: bool,
}

/// The folder listings in progress, by process and descriptor.
#[derive(Default)]
pub struct Listings(HashMap<(u32, i32), Pass>);

/// The call that was made.
pub struct Call {
    pub number: c_long,
    pub descriptor: i32,
    pub buffer: u64,
    pub room_bytes: usize,
}

impl Call {
    /// `getdents64` has an entry's type before its name, and `getdents` in its last byte.
    fn name_at(&self) -> usize {
        HEAD_BYTES + usize::from(self.number == libc::SYS_getdents64)
    }

    /// A directory entry of type `DT_UNKNOWN`, which makes the program call `stat` for the type.
    fn entry(&self, name: &OsStr, inode: u64) -> Vec<u8> {
        let mut entry = vec![0; (HEAD_BYTES + name.len() + 2).next_multiple_of(8)];
        let length = entry.len() as u16;
        entry[..8].copy_from_slice(&inode.to_ne_bytes());
        entry[LENGTH_AT..HEAD_BYTES].copy_from_slice(&length.to_ne_bytes());
        entry[self.name_at()..][..name.len()].copy_from_slice(name.as_bytes());
        entry
    }

    fn entries_in<'a>(&self, mut bytes: &'a [u8]) -> Vec<(&'a OsStr, &'a [u8])> {
        let length = |bytes: &[u8]| Some(u16::from_ne_bytes(bytes.get(LENGTH_AT..HEAD_BYTES)?.try_into().ok()?).into());
        let next = || {
            let entry = bytes.split_off(..length(bytes).filter(|&length| length > self.name_at())?)?;
            Some((OsStr::from_bytes(entry[self.name_at()..].split(|&byte| byte == 0).next()?), entry))
        };
        std::iter::from_fn(next).collect()
    }
}

impl Listings {
    /// Corrects the `bytes` that the kernel has just listed. `None` asks for the call to be made again.
    pub fn correct(&mut self, files: &Files, tracee: Tracee, call: &Call, bytes: usize) -> io::Result<Option<usize>> {
        let place = tracee.place_of(call.descriptor)?;
        let (folder, given) = (files.name_of(&place), tracee.read(call.buffer, bytes)?);
        let (real, key) = (call.entries_in(&given), (proc::process_of(tracee.0 as u32), call.descriptor));
        let begins = |pass: &Pass| {
            pass.place != place || pass.has_ended && bytes > 0 || real.iter().any(|&(name, _)| name == ".")
        };
        if self.0.get(&key).is_some_and(begins) {
            self.0.remove(&key);
        }
        let pass = self.0.entry(key).or_insert_with(|| {
            let added = files.added_to(&folder, &place).into_iter().map(|(name, it)| (name, it.ino())).collect();
            Pass { place, added, has_ended: false }
        });
        let mut listed = Vec::new();
        for &(name, entry) in real.iter().filter(|(name, _)| !files.is_hidden(&folder, name)) {
            let start = listed.len();
            listed.extend(entry);
            if files.is_replaced(&folder, name) {
                listed[start + if call.name_at() > HEAD_BYTES { HEAD_BYTES } else { entry.len() - 1 }] =
                    libc::DT_UNKNOWN;
            }
        }
        pass.has_ended = bytes == 0;
        while let Some((name, inode)) = pass.added.last().filter(|_| pass.has_ended) {
            let entry = call.entry(name, *inode);
            if listed.len() + entry.len() > call.room_bytes {
                break;
            }
            listed.extend(entry);
            pass.added.pop();
        }
        if listed != given {
            tracee.write(call.buffer, &listed)?;
        }
        Ok((bytes == 0 || !listed.is_empty()).then_some(listed.len()))
    }
}
