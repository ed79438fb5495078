//! Asking NVML who uses a card.

use super::Recorder;
use gpuleak_nvml::Nvml;
use gpuleak_recording::notes::{Neighbour, Usage};
use once_cell::race::OnceBox;

const LISTED_NEIGHBOURS: usize = 16;

/// NVML, once loading it has been tried.
pub type Library = OnceBox<Option<Nvml>>;

impl Recorder {
    /// What NVML says of a device. It is matched by UUID, since NVML numbers cards in its own way.
    pub fn usage(&self, device: u8) -> Option<Usage> {
        // Loading NVML alone takes more than 64 KiB of stack.
        crate::sys::stacks::on_spare_stack(|| self.ask_nvml(device))
    }

    fn ask_nvml(&self, device: u8) -> Option<Usage> {
        let uuid = self.devices.get(&device)?.clone()?;
        if self.are_cards_closed() || crate::sys::fork::is_loader_broken() {
            return None;
        }
        let start = || {
            let nvml = Nvml::start().ok();
            (self.listeners.on_nvml_started)();
            Box::new(nvml)
        };
        let card = self.cards.nvml.get_or_init(start).as_ref()?.device_with_uuid(&uuid)?;
        let (memory, mut processes) = (card.memory()?, card.processes().unwrap_or_default());
        let mut usage = Usage {
            used_bytes: memory.used_bytes,
            free_bytes: memory.free_bytes,
            own_bytes: processes.remove(&self.pid).flatten(),
            others: processes.into_iter().map(|(pid, bytes)| Neighbour { pid, name: None, bytes }).collect(),
            unlisted_bytes: 0,
        };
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
