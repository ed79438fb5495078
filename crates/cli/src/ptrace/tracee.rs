//! The memory and descriptors of a stopped thread.

use gpuleak_linux::proc;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// How much of a path is read at a time. Most paths are shorter than this.
const PIECE_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

fn bad_address(_: io::Error) -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}

impl Tracee {
    /// Opens `/proc/PID/mem`, since some containers that allow ptrace forbid `process_vm_readv`.
    fn memory(self) -> io::Result<File> {
        File::open(proc::folder_of(self.0 as u32).join("mem"))
    }

    pub fn read(self, address: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let mut content = vec![0; bytes];
        self.memory()?.read_exact_at(&mut content, address).map(|()| content).map_err(bad_address)
    }

    /// Writes word by word with ptrace, since gVisor refuses writes to `/proc/PID/mem`.
    pub fn write(self, address: u64, content: &[u8]) -> io::Result<()> {
        let (words, rest) = content.as_chunks::<8>();
        let mut last = self.read(address + size_of_val(words) as u64, if rest.is_empty() { 0 } else { 8 })?;
        last.splice(..rest.len(), rest.iter().copied());
        for (at, &word) in (address..).step_by(8).zip(words.iter().chain(last.as_chunks().0)) {
            // SAFETY: the address is the tracee's, and the kernel checks it.
            if unsafe { libc::ptrace(libc::PTRACE_POKEDATA, self.0, at, u64::from_ne_bytes(word)) } != 0 {
                return Err(bad_address(io::Error::last_os_error()));
            }
        }
        Ok(())
    }

    /// The C string at `address`.
    pub fn path_at(self, address: u64) -> io::Result<PathBuf> {
        let (memory, mut path, mut piece) = (self.memory()?, Vec::new(), [0; PIECE_BYTES]);
        for offset in (0..libc::PATH_MAX as u64).step_by(PIECE_BYTES) {
            // A read stops early where the mapping ends.
            let bytes = memory.read_at(&mut piece, address.wrapping_add(offset)).map_err(bad_address)?;
            path.extend(piece[..bytes].iter().take_while(|&&byte| byte != 0));
            if path.len() < offset as usize + PIECE_BYTES {
                return Ok(OsString::from_vec(path).into());
            }
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }

    /// The link in `/proc` to what a descriptor has open, or to the working folder.
    pub fn link_to(self, descriptor: i32) -> PathBuf {
        let folder = proc::folder_of(self.0 as u32);
        if descriptor == libc::AT_FDCWD { folder.join("cwd") } else { folder.join(format!("fd/{descriptor}")) }
    }

    /// The real path that [`Self::link_to`] points to.
    pub fn place_of(self, descriptor: i32) -> io::Result<PathBuf> {
        self.link_to(descriptor).read_link().map_err(|_| io::Error::from_raw_os_error(libc::EBADF))
    }
}
