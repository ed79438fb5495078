//! Where hooks meet the ledger and the recording. There is one recorder a process, from its first use of CUDA.

mod access;
mod alarms;
mod arrays;
mod blocks;
mod budget;
mod card;
mod failures;
mod live_arrays;
mod modules;
mod nvml;
mod segments;
mod sites;
mod snapshots;
mod stacks;

pub use access::{
    for_signal_handler, forget_after_fork, give_up, if_started, is_stopped, recording, starting, stop, wait_for_start,
};
pub use arrays::{array_allocated, array_freed};
pub use blocks::CudaRequest;
pub use budget::Budget;

use crate::cuda::allocate::Location;
use crate::cuda::driver;
use crate::pools::Adapters;
use crate::process::reporter::Reporter;
use gpuleak_ledger::{Blocks, Contexts, Map, Segments, VirtualMemory};
use gpuleak_recording::notes::Note;
use gpuleak_recording::write::Writer;
use std::borrow::Cow;

pub struct Recorder {
    /// A `vfork` child shares all this memory, and is told apart by its pid.
    pub pid: u32,
    pub writer: Writer,
    pub reporter: Option<Reporter>,
    pub blocks: Blocks,
    pub contexts: Contexts,
    pub virtual_memory: VirtualMemory,
    /// The pools from `cuMemPoolCreate`.
    pub cuda_pools: Map<u64, Location>,
    pub adapters: Adapters,
    pub graphs: crate::cuda::graphs::Graphs,
    pub overheads: crate::cuda::overhead::Overheads,
    /// How often each block of another process has been opened.
    pub imports: Map<u64, u32>,
    pub alarms: alarms::Alarms,
    pub holders: crate::python::holders::Holders,
    cards: card::Cards,
    /// Where pools' segments lie.
    pub segments: Segments,
    sleep: segments::Sleep,
    arrays: live_arrays::LiveArrays,
    sites: sites::Sites,
    stacks: stacks::Stacks,
    modules: modules::Modules,
    failures: failures::Failures,
    marks: snapshots::Snapshots,
    /// With their UUIDs.
    devices: Map<u8, Option<String>>,
    blind_spots: Map<Cow<'static, str>, ()>,
}

impl Recorder {
    pub fn new(writer: Writer, reporter: Option<Reporter>, names_holders: bool) -> Self {
        Self {
            pid: std::process::id(),
            writer,
            reporter,
            blocks: Blocks::default(),
            contexts: Contexts::default(),
            virtual_memory: VirtualMemory::default(),
            cuda_pools: Map::default(),
            adapters: Adapters::default(),
            graphs: Default::default(),
            overheads: Default::default(),
            imports: Map::default(),
            alarms: alarms::Alarms::default(),
            holders: crate::python::holders::Holders::new(names_holders),
            cards: card::Cards::default(),
            segments: Segments::default(),
            sleep: segments::Sleep::default(),
            arrays: live_arrays::LiveArrays::default(),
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
