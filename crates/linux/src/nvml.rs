//! The few questions that gpuleak asks NVML.
//!
//! The usual bindings list processes with the `_v3` calls. Drivers before 510 lack those, and 535.43 to 535.86 write
//! longer entries than the header says, past the caller's buffer. The unversioned calls are the same in every driver.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt;

const SUCCESS: c_int = 0;
const INSUFFICIENT_SIZE: c_int = 7;

/// Each process's bytes by its id, where the driver gives a figure.
pub type Listings = BTreeMap<u32, Option<u64>>;

/// The library, started. It is never shut down, since the watched program may be using it too.
pub struct Nvml {
    /// The functions' addresses, looked up once because each lookup takes the loader's lock.
    addresses: BTreeMap<&'static str, usize>,
}

const FUNCTIONS: [&str; 13] = [
    "nvmlInit_v2",
    "nvmlErrorString",
    "nvmlDeviceGetCount_v2",
    "nvmlDeviceGetHandleByIndex_v2",
    "nvmlDeviceGetHandleByUUID",
    "nvmlDeviceGetName",
    "nvmlDeviceGetUUID",
    "nvmlDeviceGetMinorNumber",
    "nvmlDeviceGetMemoryInfo",
    "nvmlDeviceGetMemoryInfo_v2",
    "nvmlDeviceGetComputeRunningProcesses",
    "nvmlDeviceGetGraphicsRunningProcesses",
    "nvmlDeviceGetMPSComputeRunningProcesses",
];

/// Why there is no NVML.
#[derive(Debug)]
pub enum Error {
    /// The library is not installed, or not in this container.
    NotLoaded,
    /// It refused to start, for this reason.
    NotStarted(String),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotLoaded => write!(out, "NVML (libnvidia-ml.so.1) cannot be loaded"),
            Self::NotStarted(reason) => write!(out, "NVML does not start ({reason})"),
        }
    }
}

/// Calls a function and gives its result, if the library has it.
macro_rules! call {
    ($nvml:expr, $name:expr, ($($argument:expr => $type:ty),*) -> $result:ty) => {
        $nvml.addresses.get($name).map(|&address| {
            // SAFETY: the types are the function's signature in nvml.h, and each pointer is valid for what it writes.
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)($($argument),*) }
        })
    };
}

/// Like `call!`, for a function that returns a status. Gives `Some(())` only on success.
macro_rules! ask {
    ($nvml:expr, $name:expr, $arguments:tt) => {
        (call!($nvml, $name, $arguments -> c_int) == Some(SUCCESS)).then_some(())
    };
}

impl Nvml {
    /// Loads and starts the library.
    pub fn start() -> Result<Self, Error> {
        // SAFETY: NVML's constructors have no preconditions.
        let library = unsafe { libloading::Library::new("libnvidia-ml.so.1") }.map_err(|_| Error::NotLoaded)?;
        // SAFETY: only the symbol's address is taken.
        let find = |name: &'static str| Some((name, *unsafe { library.get::<usize>(name.as_bytes()) }.ok()?));
        let nvml = Self { addresses: FUNCTIONS.into_iter().filter_map(find).collect() };
        std::mem::forget(library);
        match call!(nvml, "nvmlInit_v2", () -> c_int).ok_or(Error::NotLoaded)? {
            SUCCESS => Ok(nvml),
            code => Err(Error::NotStarted(nvml.describe(code).unwrap_or_else(|| format!("error {code}")))),
        }
    }

    fn describe(&self, code: c_int) -> Option<String> {
        let text = call!(self, "nvmlErrorString", (code => c_int) -> *const c_char)?;
        // SAFETY: NVML returns a static C string for every code.
        Some(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }

    /// How many cards there are.
    pub fn device_count(&self) -> u32 {
        let mut count = 0;
        ask!(self, "nvmlDeviceGetCount_v2", (&mut count => *mut u32)).map_or(0, |()| count)
    }

    /// A card by NVML's own number, which is not CUDA's.
    pub fn device_at(&self, index: u32) -> Option<Device<'_>> {
        let mut handle = 0;
        ask!(self, "nvmlDeviceGetHandleByIndex_v2", (index => u32, &mut handle => *mut usize))?;
        Some(Device { nvml: self, handle })
    }

    /// A card (`GPU-...`) or a MIG instance (`MIG-...`).
    pub fn device_with_uuid(&self, uuid: &str) -> Option<Device<'_>> {
        let (uuid, mut handle) = (CString::new(uuid).ok()?, 0);
        ask!(self, "nvmlDeviceGetHandleByUUID", (uuid.as_ptr() => *const c_char, &mut handle => *mut usize))?;
        Some(Device { nvml: self, handle })
    }
}

/// A card or a MIG instance.
pub struct Device<'a> {
    nvml: &'a Nvml,
    handle: usize,
}

/// A device's memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// All of it.
    pub total_bytes: u64,
    /// What can still be allocated.
    pub free_bytes: u64,
    /// What all processes use.
    pub used_bytes: u64,
}

/// `nvmlProcessInfo_v1_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    pid: u32,
    bytes: u64,
}

impl Device<'_> {
    fn text(&self, function: &str) -> Option<String> {
        let mut text = [0u8; 128];
        ask!(self.nvml, function, (self.handle => usize, text.as_mut_ptr() => *mut u8, text.len() as u32 - 1 => u32))?;
        Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned())
    }

    /// The model.
    pub fn name(&self) -> Option<String> {
        self.text("nvmlDeviceGetName")
    }

    /// As `nvidia-smi -L` prints it.
    pub fn uuid(&self) -> Option<String> {
        self.text("nvmlDeviceGetUUID")
    }

    /// The N of `/dev/nvidiaN`.
    pub fn minor_number(&self) -> Option<u32> {
        let mut minor = 0;
        ask!(self.nvml, "nvmlDeviceGetMinorNumber", (self.handle => usize, &mut minor => *mut u32)).map(|()| minor)
    }

    /// The device's memory. Drivers before 510 lack the `_v2` call, and later ones count their reserve as used in v1.
    pub fn memory(&self) -> Option<Memory> {
        const VERSION_2: u64 = 2 << 24 | 40;
        let (mut new, mut old) = ([VERSION_2, 0, 0, 0, 0], [0; 3]);
        match call!(self.nvml, "nvmlDeviceGetMemoryInfo_v2", (self.handle => usize, &mut new => *mut [u64; 5]) -> c_int)
        {
            Some(SUCCESS) => Some(Memory { total_bytes: new[1], free_bytes: new[3], used_bytes: new[4] }),
            Some(_) => None,
            None => ask!(self.nvml, "nvmlDeviceGetMemoryInfo", (self.handle => usize, &mut old => *mut [u64; 3]))
                .map(|()| Memory { total_bytes: old[0], free_bytes: old[1], used_bytes: old[2] }),
        }
    }

    fn list(&self, function: &str) -> Option<Listings> {
        /// Twice the longest entry that any driver has written, so that no mismatch can reach other memory.
        const ROOM_PER_ENTRY: usize = 64 / size_of::<ProcessInfo>();
        for capacity in [64, 4096] {
            let (mut count, mut entries) = (capacity, vec![ProcessInfo::default(); capacity as usize * ROOM_PER_ENTRY]);
            let start = entries.as_mut_ptr();
            match call!(self.nvml, function, (self.handle => usize, &mut count => *mut u32, start => *mut ProcessInfo) -> c_int)?
            {
                SUCCESS => return entries.get(..count as usize).map(summed_by_pid),
                INSUFFICIENT_SIZE => {}
                _ => return None,
            }
        }
        None
    }

    /// The processes that compute on it, draw on it, or are clients of an MPS server there.
    pub fn processes(&self) -> Option<Listings> {
        let mut listings = self.list("nvmlDeviceGetComputeRunningProcesses")?;
        let others = ["nvmlDeviceGetGraphicsRunningProcesses", "nvmlDeviceGetMPSComputeRunningProcesses"];
        // A process that is in several lists has the same figure in each.
        for (pid, bytes) in others.into_iter().filter_map(|function| self.list(function)).flatten() {
            listings.entry(pid).or_insert(bytes);
        }
        Some(listings)
    }
}

/// Sums entries by pid. A pid repeats for each MIG instance, and where the driver gives all hidden processes one pid.
fn summed_by_pid(entries: &[ProcessInfo]) -> Listings {
    let mut listings = Listings::new();
    for entry in entries {
        // The highest value means "not available", and some drivers list a container's processes with 0.
        let bytes = Some(entry.bytes).filter(|&bytes| bytes != 0 && bytes != u64::MAX);
        let sum = listings.entry(entry.pid).or_default();
        *sum = sum.iter().copied().chain(bytes).reduce(u64::saturating_add);
    }
    listings
}
