//! What a recording could not see, in words.

use crate::named::{NamedRecording, NamedSite};
use crate::words::duration;
use gpuleak_recording::{Gap, Layer, Memory};
use std::collections::BTreeSet;

pub fn of(run: &NamedRecording) -> impl Iterator<Item = String> {
    let recording = run.recording;
    let gaps = [
        (Gap::StoppedEarly, "A fault in gpuleak stopped the recording early; nothing after that was seen."),
        (
            Gap::OutOfRoom,
            "The recording could not grow (a full disk or a size limit). Totals are exact, but later stacks are counted together in a row with no line, and later marks may be missing.",
        ),
        (Gap::ErrorLost, "A request for memory failed, and the recording had no room to store it."),
        (Gap::FileLost, "Another program cut the recording short or wrote over it; nothing after that was seen."),
        (
            Gap::FewHistories,
            "Past 20,000 busy stacks, growth is followed only at those that hold 16 blocks or more. Totals are exact.",
        ),
    ];
    let damage = recording.damage.iter().map(|damage| format!("The recording is damaged: {damage}."));
    let gaps = gaps.into_iter().filter(|&(gap, _)| recording.has_gap(gap)).map(|(_, text)| text.to_owned());
    let later = recording.is_from_later_release.then(|| {
        "The recording has a framework or a kind of memory that this release does not know. Upgrade gpuleak.".to_owned()
    });
    let past = recording.process.has_older_memory.then(|| {
        let ms = recording.process.began_unix_ms.saturating_sub(recording.process.started_unix_ms);
        format!(
            "What happened in the {} before gpuleak attached. Memory from then has no line.",
            duration(ms as f64 / 1000.0)
        )
    });
    damage
        .chain(later)
        .chain(past)
        .chain(gaps)
        .chain(recording.notes.blind_spots.iter().cloned())
        .chain(unfollowed_pools(run))
}

/// Names the pools that hold device memory and have no adapter.
fn unfollowed_pools(run: &NamedRecording) -> impl Iterator<Item = String> {
    let is_plain_block = |named: &NamedSite| {
        let kind = named.site.kind;
        kind.layer == Layer::Cuda && kind.is_in_use() && kind.memory != Memory::Pinned
    };
    let pool_of = |named: NamedSite| named.located.stack.iter().find_map(|frame| frame.tags.unfollowed_pool);
    let mut names: BTreeSet<_> = run.sites().filter(is_plain_block).filter_map(pool_of).collect();
    // Some releases of a pool have an adapter, so leave out any pool whose arrays were recorded.
    names.retain(|&name| run.sites().all(|named| named.site.kind.layer.title() != name));
    names.into_iter().map(|name| {
        format!("If {name} keeps a pool, its arrays are not seen, and the line that grew the pool is blamed.")
    })
}
