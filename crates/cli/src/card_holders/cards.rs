//! The cards, and what the driver says is on them.

use super::processes::Processes;
use gpuleak_linux::nvml::{Listings, Nvml};
use gpuleak_report::drivers_allowance_bytes;
use gpuleak_report::words::size;

#[derive(Default)]
pub struct Card {
    pub index: Option<u32>,
    /// The N of `/dev/nvidiaN`.
    pub minor: Option<u32>,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub total_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    /// The processes on the card. `None` if NVML does not list them.
    listings: Option<Listings>,
}

impl Card {
    pub fn title(&self) -> String {
        match (self.index, self.minor) {
            (Some(index), _) => format!("GPU {index}"),
            (None, Some(minor)) => format!("/dev/nvidia{minor}"),
            (None, None) => "A GPU".into(),
        }
    }

    pub fn listings(&self) -> impl Iterator<Item = (u32, Option<u64>)> {
        self.listings.iter().flatten().map(|(&pid, &bytes)| (pid, bytes))
    }

    pub fn lists(&self, pid: u32) -> bool {
        self.listings.as_ref().is_some_and(|listings| listings.contains_key(&pid))
    }

    pub fn forget_listings(&mut self, should_forget: impl Fn(u32) -> bool) {
        self.listings.iter_mut().for_each(|listings| listings.retain(|&pid, _| !should_forget(pid)));
    }

    /// Why the listings do not account for the card's memory, if they do not.
    pub fn blind_spot(&self) -> Option<String> {
        let (Some(listings), Some(used_bytes)) = (&self.listings, self.used_bytes) else {
            return Some(format!("NVML does not say what is on {}.", self.title()));
        };
        let unlisted_bytes = used_bytes.saturating_sub(listings.values().flatten().sum());
        (unlisted_bytes > drivers_allowance_bytes(listings.len()))
            .then(|| format!("NVML names no process for {} of {}.", size(unlisted_bytes), self.title()))
    }
}

pub fn from_nvml(nvml: &Nvml) -> Vec<Card> {
    let read = |index| {
        let Some(device) = nvml.device_at(index) else { return Card { index: Some(index), ..Card::default() } };
        let memory = device.memory();
        Card {
            index: Some(index),
            minor: device.minor_number(),
            uuid: device.uuid(),
            name: device.name(),
            total_bytes: memory.map(|memory| memory.total_bytes),
            used_bytes: memory.map(|memory| memory.used_bytes),
            listings: device.processes(),
        }
    };
    (0..nvml.device_count()).map(read).collect()
}

fn from_kernel_module() -> Vec<Card> {
    let folders = super::system_path("proc/driver/nvidia/gpus").read_dir().into_iter().flatten().flatten();
    let texts = folders.filter_map(|folder| std::fs::read_to_string(folder.path().join("information")).ok());
    let parse = |text: String| {
        let field = |name| Some(text.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned());
        let minor = field("Device Minor:").and_then(|minor| minor.parse().ok());
        // Until something has opened a card, its UUID is all question marks.
        let uuid = field("GPU UUID:").filter(|uuid| !uuid.contains('?'));
        Card { minor, uuid, name: field("Model:"), ..Card::default() }
    };
    texts.map(parse).collect()
}

/// Fills in what NVML left out, from the kernel module's files and from the nodes that processes have open.
pub fn add_unknown_to_nvml(cards: &mut Vec<Card>, processes: &Processes) {
    let described = from_kernel_module();
    if cards.is_empty() {
        *cards = described;
    } else {
        for card in cards.iter_mut().filter(|card| card.minor.is_none() && card.uuid.is_some()) {
            card.minor = described.iter().find(|other| other.uuid == card.uuid).and_then(|other| other.minor);
        }
    }
    for &minor in processes.all().flat_map(|process| &process.open).flat_map(|open| &open.minors) {
        if cards.iter().all(|card| card.minor.is_some_and(|known| known != minor)) {
            cards.push(Card { minor: Some(minor), ..Card::default() });
        }
    }
    cards.sort_by_key(|card| (card.index.is_none(), card.index, card.minor));
}
