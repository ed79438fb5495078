//! Asking who uses a card: NVML, or CUDA and the host where the GPU has no memory of its own.

use super::Recorder;
use crate::driver;
use crate::sys::host_memory;
use gpuleak_linux::nvml::{Device, Memory, Nvml};
use gpuleak_recording::notes::{Neighbour, Usage};
use once_cell::race::OnceBox;

const LISTED_NEIGHBOURS: usize = 16;

/// NVML, once loading it has been tried.
pub type Library = OnceBox<Option<Nvml>>;

impl Recorder {
    /// What NVML says of a device. It is matched by UUID, since NVML numbers cards in its own way.
    pub fn usage(&self, device: u8) -> Option<Usage> {
        // Loading NVML alone takes more than 64 KiB of stack.
        crate::sys::stacks::on_spare_stack(|| self.ask(device))
    }

    fn in_nvml(&self, device: u8) -> Option<Device<'_>> {
        let uuid = self.devices.get(&device)?.clone()?;
        let start = || {
            let nvml = Nvml::start().ok();
            (self.listeners.on_nvml_started)();
            Box::new(nvml)
        };
        self.cards.nvml.get_or_init(start).as_ref()?.device_with_uuid(&uuid)
    }

    /// The memory of a GPU that shares the host's. CUDA's free figure leaves out the reclaimable page cache.
    fn shared_with_host(&self, device: u8) -> Option<Memory> {
        let known = self.cards.integrated_bytes.get(&device).map(|bytes| *bytes);
        let total_bytes = known.unwrap_or_else(|| {
            let bytes = driver::integrated_bytes(device);
            self.cards.integrated_bytes.insert(device, bytes);
            bytes
        })?;
        let free_bytes = host_memory::available_bytes().or_else(|| driver::free_bytes(device))?.min(total_bytes);
        Some(Memory { total_bytes, free_bytes, used_bytes: total_bytes - free_bytes })
    }

    fn ask(&self, device: u8) -> Option<Usage> {
        if !self.devices.contains_key(&device) || self.are_cards_closed() || crate::sys::fork::is_loader_broken() {
            return None;
        }
        let card = self.in_nvml(device);
        let of_nvml = card.as_ref().and_then(Device::memory);
        let memory = of_nvml.or_else(|| self.shared_with_host(device))?;
        let mut processes = card.and_then(|card| card.processes()).unwrap_or_default();
        let mut usage = Usage {
            used_bytes: memory.used_bytes,
            free_bytes: memory.free_bytes,
            own_bytes: processes.remove(&self.pid).flatten(),
            others: processes.into_iter().map(|(pid, bytes)| Neighbour { pid, name: None, bytes }).collect(),
            unlisted_bytes: 0,
            is_of_host: of_nvml.is_none(),
        };
        usage.others.sort_by_key(|other| std::cmp::Reverse(other.bytes));
        let unlisted = usage.others.split_off(usage.others.len().min(LISTED_NEIGHBOURS));
        usage.unlisted_bytes = unlisted.iter().filter_map(|other| other.bytes).sum();
        // If NVML does not list our own pid, its pids may be another namespace's, and name other processes here.
        for other in usage.others.iter_mut().filter(|_| usage.own_bytes.is_some()) {
            other.name =
                std::fs::read_to_string(format!("/proc/{}/comm", other.pid)).ok().map(|name| name.trim().into());
        }
        Some(usage)
    }
}
