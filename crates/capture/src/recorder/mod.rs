//! Where hooks meet the ledger and the recording. There is one recorder a process, from its first use of CUDA.

mod access;
mod alarms;
mod arrays;
mod blocks;
mod budget;
mod card;
mod cells;
mod driver_pools;
mod early;
mod events;
mod failures;
mod handles;
mod live_arrays;
mod modules;
mod nvml;
mod older;
mod overheads;
mod per_recording;
mod segments;
mod sessions;
mod shapes;
mod sites;
mod snapshots;
mod stacks;
mod turns;
mod uploads;
mod uses;
mod windows;

pub use access::{
    claim_start, for_signal_handler, forget_after_fork, give_up, guarded, guarded_lightly, has_begun, if_started,
    is_stopped, let_go, publish, recording, stop, wait_for_start,
};
pub use alarms::Reason;
pub use arrays::array_freed;
pub use blocks::{Classifier, CudaRequest};
pub use budget::Budget;
pub use cells::{Source, remember_cell};
pub use early::{admit, mark};
pub use failures::allocator_settings;
pub use older::OlderSegment;
pub use overheads::Before;
pub use per_recording::PerRecording;
pub use shapes::shape_being_made;
pub use uploads::search_upload;
pub use uses::{Toucher, UsedBlock, sample_of, used};

use crate::driver;
use crate::sys::host_memory;
use gpuleak_ledger::{Blocks, Charge, Contexts, Map, Segments, VirtualMemory};
use gpuleak_recording::notes::Note;
use gpuleak_recording::write::Writer;
use std::borrow::Cow;
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, OnceLock};

/// What the recorder tells the layers above it.
pub struct Listeners {
    /// Something deserves a walk for holders.
    pub on_alarm: fn(&Recorder, Reason),
    /// NVML has been loaded, and has registered its destructors.
    pub on_nvml_started: fn(),
}

pub struct Recorder {
    /// A `vfork` child shares all this memory, and is told apart by its pid.
    pub pid: u32,
    pub writer: Writer,
    listeners: Listeners,
    pub blocks: Blocks,
    pub contexts: Contexts,
    pub virtual_memory: VirtualMemory,
    pub driver_pools: driver_pools::DriverPools,
    /// How many graph captures are under way, on any thread: a backward pass allocates on another than the one that began.
    pub captures: AtomicU32,
    /// The Python stack that the threads which run backward passes are working for.
    pub backward_stack: AtomicU32,
    /// When Python's exit callback ran, if it has.
    pub exit_clock: OnceLock<u64>,
    pub overheads: overheads::Overheads,
    pub alarms: alarms::Alarms,
    pub host: Mutex<host_memory::Sampler>,
    /// How many backward passes are under way. They free the tensors that a graph has saved, without the GIL.
    pub backward_passes: AtomicU32,
    older: older::Older,
    uses: uses::UseTracker,
    turns: turns::Turns,
    handles: Map<u64, Charge>,
    cards: card::Cards,
    /// Where pools' segments lie.
    pub segments: Segments,
    sleep: segments::Sleep,
    pub(crate) arrays: live_arrays::LiveArrays,
    /// By the address of a weight, that of its session.
    sessions: Map<u64, usize>,
    shapes: shapes::SiteShapes,
    /// By device, the host memory that `gpuleak fit` has lent in place of the card's.
    pub lent_bytes: Map<u8, u64>,
    sites: sites::Sites,
    stacks: stacks::Stacks,
    modules: modules::Modules,
    failures: failures::Failures,
    marks: snapshots::Snapshots,
    /// The devices used so far, with their UUIDs.
    devices: Map<u8, Option<String>>,
    blind_spots: Map<Cow<'static, str>, ()>,
}

impl Recorder {
    pub fn new(writer: Writer, listeners: Listeners) -> Self {
        Self {
            pid: std::process::id(),
            writer,
            listeners,
            blocks: Blocks::default(),
            contexts: Contexts::default(),
            virtual_memory: VirtualMemory::default(),
            driver_pools: Default::default(),
            captures: AtomicU32::new(0),
            turns: Default::default(),
            backward_stack: AtomicU32::new(0),
            exit_clock: OnceLock::new(),
            overheads: Default::default(),
            alarms: alarms::Alarms::default(),
            host: Mutex::new(host_memory::Sampler::new()),
            backward_passes: AtomicU32::new(0),
            older: Default::default(),
            uses: Default::default(),
            handles: Map::default(),
            cards: card::Cards::default(),
            segments: Segments::default(),
            sleep: segments::Sleep::default(),
            arrays: live_arrays::LiveArrays::default(),
            sessions: Map::default(),
            shapes: Default::default(),
            lent_bytes: Map::default(),
            sites: sites::Sites::default(),
            stacks: stacks::Stacks::default(),
            modules: modules::Modules::default(),
            failures: failures::Failures::default(),
            marks: snapshots::Snapshots::default(),
            devices: Map::default(),
            blind_spots: Map::default(),
        }
    }

    /// Has the report say, once, what could not be seen.
    pub fn blind_spot(&self, text: impl Into<Cow<'static, str>>) {
        let text = text.into();
        if self.blind_spots.insert(text.clone(), ()).is_none() {
            self.writer.add_note(&Note::BlindSpot(text.into_owned()));
        }
    }

    /// Describes a device, the first time it is used.
    pub fn note_device(&self, device: Option<u8>) {
        if let Some(device) = device.filter(|device| !self.devices.contains_key(device)) {
            let described = driver::describe(device);
            if self.devices.insert(device, described.uuid.clone()).is_none() {
                self.writer.add_note(&Note::Device(described));
            }
        }
    }

    /// The devices used so far.
    pub fn devices(&self) -> impl Iterator<Item = u8> {
        self.devices.iter().map(|entry| *entry.key()).collect::<Vec<_>>().into_iter()
    }

    /// Looks for an interpreter, which a program may load at any time.
    pub fn find_python(&self) {
        if let Err(reason) = crate::python::find() {
            self.blind_spot(reason);
        }
    }
}
