//! An *errand*: the code and data injected into the process. A page of code is followed by [`Fields`] and its strings.
//!
//! The borrowed thread only starts a new thread, which loads the library and calls it. So any lock that the loader
//! needs is waited for in the ordinary way.

use super::arch::CODE_BYTES;
use super::fields::Fields;
use super::library::Library;
use super::target::Target;
use crate::ptrace::Tracee;
use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;

/// How long a `fork` waits for the library to load. A child that is forked meanwhile could never load one itself.
const FORK_PATIENCE_MS: u64 = 200;

fn code() -> &'static [u8] {
    unsafe extern "C" {
        static gpuleak_errand_start: u8;
        static gpuleak_errand_end: u8;
    }
    let (start, end) = (&raw const gpuleak_errand_start, &raw const gpuleak_errand_end);
    // SAFETY: the two labels enclose the constant bytes of the code.
    unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) }
}

pub struct Errand {
    fields: Fields,
    strings: Vec<u8>,
}

impl Errand {
    pub fn new(target: &Target, library: &Library, function: &CStr, argument: &[u8]) -> io::Result<Self> {
        let mut strings = Vec::new();
        let [path, function, argument] =
            [library.path.as_os_str().as_bytes(), function.to_bytes(), argument].map(|text| {
                let distance = size_of::<Fields>() + strings.len();
                strings.extend(text.iter().chain(&[0]));
                distance as u64
            });
        let fields = Fields {
            token: RandomState::new().hash_one(target.pid),
            fork_patience_ms: FORK_PATIENCE_MS,
            path,
            function,
            argument,
            bytes: CODE_BYTES + (size_of::<Fields>() + strings.len() + 8) as u64,
            register_atfork: if library.is_loaded { 0 } else { target.function("__register_atfork")? },
            errno_location: target.function("__errno_location")?,
            pthread_create: target.function("pthread_create")?,
            pthread_self: target.function("pthread_self")?,
            pthread_detach: target.function("pthread_detach")?,
            dlopen: target.function("dlopen")?,
            dlsym: target.function("dlsym")?,
            dlerror: target.function("dlerror")?,
            usleep: target.function("usleep")?,
            munmap: target.function("munmap")?,
            ..Fields::default()
        };
        Ok(Self { fields, strings })
    }

    pub fn bytes(&self) -> u64 {
        self.fields.bytes
    }

    pub fn write(&self, tracee: Tracee, address: u64) -> io::Result<()> {
        // SAFETY: the fields are whole words, with no padding.
        let fields: [u8; size_of::<Fields>()] = unsafe { std::mem::transmute(self.fields) };
        tracee.write(address, code())?;
        tracee.write(address + CODE_BYTES, &[&fields[..], &self.strings].concat())
    }

    fn read(&self, tracee: Tracee, address: u64) -> io::Result<Fields> {
        let bytes = tracee.read(address + CODE_BYTES, size_of::<Fields>())?;
        // SAFETY: so many bytes were read, and any are valid fields.
        let fields = unsafe { bytes.as_ptr().cast::<Fields>().read_unaligned() };
        (fields.token == self.fields.token)
            .then_some(fields)
            .ok_or_else(|| io::Error::other("its answer was lost. Try again"))
    }

    pub fn check_launch(&self, tracee: Tracee, address: u64) -> io::Result<()> {
        match self.read(tracee, address).map_or(0, |fields| fields.launch_error) {
            0 => Ok(()),
            error => {
                Err(io::Error::other(format!("it can start no thread: {}", io::Error::from_raw_os_error(error as i32))))
            }
        }
    }

    /// The errand's reply, or None while it is still under way.
    pub fn reply(&self, tracee: Tracee, address: u64) -> io::Result<Option<Vec<u8>>> {
        let text = Some(self.read(tracee, address)?.reply).filter(|&text| text != 0);
        text.map(|text| Ok(tracee.path_at(text)?.as_os_str().as_bytes().to_vec())).transpose()
    }
}
