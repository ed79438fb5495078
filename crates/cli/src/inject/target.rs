//! What is read of a process while it runs: its map, and where the C library has its functions.

use super::arch::{RESTORER, RESTORER_IN};
use crate::ptrace::Tracee;
use gpuleak_linux::elf::{self, Exports};
use gpuleak_linux::proc::{self, Mapping};
use std::io;

/// Before glibc 2.34 the functions lie in three libraries, all of which the CUDA driver needs.
const C_LIBRARY: [&str; 6] = ["libc.so.", "libc-2.", "libdl.so.", "libdl-2.", "libpthread.so.", "libpthread-2."];

pub struct Target {
    pub pid: u32,
    mappings: Vec<Mapping>,
    functions: Exports,
    pub restorer: u64,
}

pub fn is_c_library(mapping: &Mapping) -> bool {
    C_LIBRARY.iter().any(|prefix| mapping.is_named(prefix))
}

impl Target {
    pub fn read(pid: u32) -> io::Result<Self> {
        let (folder, tracee) = (proc::folder_of(pid), Tracee(pid as i32));
        if proc::text(folder.join("status")).is_some_and(|it| it.contains("x86_Thread_features:\tshstk")) {
            return Err(io::Error::other("its shadow stack would not survive that. Start it with gpuleak run"));
        }
        let mut target = Self { pid, mappings: proc::memory_map(&folder)?, functions: Exports::new(), restorer: 0 };
        // A second loader namespace has its own C library at a lower address, so let the highest mapping win.
        let code: Vec<_> = target.mappings.iter().filter(|mapping| mapping.is_code).cloned().collect();
        for mapping in code.iter().filter(|mapping| is_c_library(mapping)) {
            target.functions.extend(target.exports_of(mapping).unwrap_or_default());
        }
        for mapping in code.iter().filter(|mapping| RESTORER_IN.iter().any(|prefix| mapping.is_named(prefix))) {
            let bytes = tracee.read(mapping.range.start as u64, mapping.range.len())?;
            let found = bytes.windows(RESTORER.len()).position(|window| window == RESTORER);
            target.restorer = found.map_or(target.restorer, |offset| (mapping.range.start + offset) as u64);
        }
        if target.restorer == 0 { Err(io::Error::other("its C library is not a 64-bit glibc")) } else { Ok(target) }
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&(address as usize)))
    }

    /// The exported functions of the module that `code` is a part of.
    pub fn exports_of(&self, code: &Mapping) -> Option<Exports> {
        let read = |address, bytes| Tracee(self.pid as i32).read(address, bytes).ok();
        let mut parts =
            self.mappings.iter().rev().filter(|it| it.path == code.path && it.range.start <= code.range.start);
        parts.find_map(|part| elf::exported_functions(part.range.start, read))
    }

    pub fn function(&self, name: &str) -> io::Result<u64> {
        let missing = || io::Error::other(format!("it has not loaded the part of glibc that has {name}"));
        self.functions.get(name.as_bytes()).map(|&address| address as u64).ok_or_else(missing)
    }
}
