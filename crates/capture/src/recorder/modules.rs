//! Naming an address by its module, so that the reporter can look it up later and tell if the file has changed.

use super::Recorder;
use crate::sys::modules;
use gpuleak_ledger::{Map, lock};
use gpuleak_linux::proc;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{Module, Note};
use gpuleak_recording::write::NativeFrame;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

#[derive(Clone)]
struct Placed {
    range: Range<usize>,
    bias: usize,
    note: RecordId,
    /// The count of unloads when this was found. The entry is valid only until the next unload.
    unloads: u64,
}

#[derive(Default)]
pub struct Modules {
    placed: Mutex<Vec<Placed>>,
    notes: Map<Module<'static>, RecordId>,
}

/// The kernel's name for the file mapped at `address`: absolute, and marked if the file has been replaced.
fn mapped_path(address: usize) -> Option<String> {
    let mapping = proc::mappings(proc::SELF).into_iter().find(|mapping| mapping.range.contains(&address))?;
    Some(mapping.path.to_string_lossy().into_owned())
}

/// Completes what the loader knows. It has no name for the executable, and may have a relative one for a library.
fn identify(mut module: Module<'static>, address: usize) -> Module<'static> {
    if module.path.starts_with('/') && !module.build_id.is_empty() {
        return module;
    }
    let Some(path) = mapped_path(address) else { return module };
    if module.build_id.is_empty() {
        let metadata = std::fs::metadata(&path).ok();
        module.size_and_time = metadata.map(|file| (file.len(), file.mtime() * 1_000_000_000 + file.mtime_nsec()));
    }
    Module { path: path.trim_end_matches(" (deleted)").to_owned().into(), ..module }
}

impl Recorder {
    pub(super) fn native_frame(&self, address: usize) -> NativeFrame {
        let unloads = modules::unloads();
        let holds = |placed: &&Placed| placed.range.contains(&address) && placed.unloads == unloads;
        let known = lock(&self.modules.placed).iter().find(holds).cloned();
        known.or_else(|| self.place_module(address, unloads)).map_or_else(NativeFrame::default, |placed| NativeFrame {
            module: placed.note,
            offset: address.wrapping_sub(placed.bias) as u64,
        })
    }

    fn place_module(&self, address: usize, unloads: u64) -> Option<Placed> {
        let (range, bias, module) = modules::with_module_at(address, |loaded| {
            let path = loaded.path.to_string_lossy().into_owned().into();
            let build_id = loaded.build_id().unwrap_or_default().to_vec().into();
            (loaded.range(), loaded.bias, Module { path, build_id, size_and_time: None })
        })?;
        let module = identify(module, address);
        let note =
            *self.modules.notes.entry(module.clone()).or_insert_with(|| self.writer.add_note(&Note::Module(module)));
        self.find_python();
        let placed = Placed { range, bias, note, unloads };
        let mut all = lock(&self.modules.placed);
        all.retain(|other| other.unloads >= unloads);
        all.push(placed.clone());
        Some(placed)
    }
}
