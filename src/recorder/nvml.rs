//! Asking NVML who uses a card.

use super::Recorder;
use gpuleak_recording::notes::{Neighbour, Usage};
use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;
use once_cell::race::OnceBox;

const LISTED_NEIGHBOURS: usize = 16;

/// NVML, once loading it has been tried.
pub type Library = OnceBox<Option<Nvml>>;

impl Recorder {
    /// What NVML says of a device. It is matched by UUID, since NVML numbers cards in its own way.
    pub fn usage(&self, device: u8) -> Option<Usage> {
        // Loading NVML alone takes more than 64 KiB of stack.
        crate::process::stacks::on_spare_stack(|| self.ask_nvml(device))
    }

    fn ask_nvml(&self, device: u8) -> Option<Usage> {
        let uuid = self.devices.get(&device)?.clone()?;
        if self.are_cards_closed() || crate::process::fork::is_loader_broken() {
            return None;
        }
        let start = || {
            let nvml = Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().ok();
            crate::process::watcher::sample_last_at_exit();
            Box::new(nvml)
        };
        let card = self.cards.nvml.get_or_init(start).as_ref()?.device_by_uuid(uuid).ok()?;
        let memory = card.memory_info().ok()?;
        let mut usage = Usage { used_bytes: memory.used, free_bytes: memory.free, ..Usage::default() };
        for process in card.running_compute_processes().unwrap_or_default() {
            // Some drivers list a container's processes with 0 bytes.
            let bytes = if let UsedGpuMemory::Used(bytes @ 1..) = process.used_gpu_memory { Some(bytes) } else { None };
            if process.pid == self.pid {
                usage.own_bytes = bytes;
            } else {
                usage.others.push(Neighbour { pid: process.pid, name: None, bytes });
            }
        }
        usage.others.sort_by_key(|other| std::cmp::Reverse(other.bytes));
        let unlisted = usage.others.split_off(usage.others.len().min(LISTED_NEIGHBOURS));
        usage.unlisted_bytes = unlisted.iter().filter_map(|other| other.bytes).sum();
        // Where our own id is not among them, the ids may be another namespace's, and name other processes here.
        for other in usage.others.iter_mut().filter(|_| usage.own_bytes.is_some()) {
            other.name =
                std::fs::read_to_string(format!("/proc/{}/comm", other.pid)).ok().map(|name| name.trim().into());
        }
        Some(usage)
    }
}
