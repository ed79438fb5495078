//! Keeping the recording's last events replayable: where segments lie, and now and then a list of all live blocks.

use super::Recorder;
use gpuleak_ledger::Charge;
use gpuleak_linux::Uncancellable;
use gpuleak_recording::RecordId;
use gpuleak_recording::events::{Action, Event, MOST_LISTED_BLOCKS};

fn event(action: Action, (address, charge): (u64, Charge)) -> Event {
    Event { action, site: RecordId(charge.site), address, bytes: charge.bytes }
}

impl Recorder {
    pub fn add_segment(&self, address: u64, charge: Charge) {
        self.segments.insert(address, charge);
        self.writer.add_event(event(Action::Placed, (address, charge)));
    }

    /// Takes out the segments that start in a range, sorted by address.
    pub fn remove_segments(&self, address: u64, bytes: u64) -> Vec<(u64, Charge)> {
        let removed = self.segments.remove(address, bytes);
        // What Python's shutdown frees stays in the figures.
        if !self.is_python_shutting_down() {
            removed.iter().for_each(|&segment| self.writer.add_event(event(Action::Removed, segment)));
        }
        removed
    }

    /// `error` is the number of the error that this is for. No lock of the recorder may be held.
    #[cold]
    pub(super) fn list_blocks(&self, error: Option<u64>) {
        let _uncancellable = Uncancellable::new();
        self.writer.list_blocks(error, || {
            (self.arrays.count() + self.segments.count() <= MOST_LISTED_BLOCKS).then(|| {
                let arrays = self.arrays.all().into_iter().map(|array| event(Action::Allocated, array));
                self.segments.all().into_iter().map(|segment| event(Action::Placed, segment)).chain(arrays).collect()
            })
        });
    }
}
