//! Ever-new stacks leave the file bounded and its totals exact.

#![allow(clippy::unwrap_used)]

mod common;

use gpuleak_recording::notes::{Mark, Note};
use gpuleak_recording::read::Recording;
use gpuleak_recording::write::{KEPT_IDLE_SITES, NativeFrame, Release, SiteStack, SiteTable, Writer};
use gpuleak_recording::{Layer, Memory, RecordId, SiteKind};

const STACKS: u64 = 10 * KEPT_IDLE_SITES as u64;

fn site(table: &SiteTable, writer: &Writer, offsets: impl IntoIterator<Item = u64>) -> RecordId {
    let stack = SiteStack {
        kind: SiteKind::new(Layer::Cuda, Memory::Device, Some(0)),
        python: Vec::new(),
        native: offsets.into_iter().map(|offset| NativeFrame { module: RecordId(1), offset }).collect(),
        carried: RecordId::NONE,
        call: RecordId::NONE,
    };
    table.site_of(writer, stack, || (), |_| ())
}

/// Each stack has a depth of its own, and its block outlives the next allocation, so that it needs a history.
fn churn(table: &SiteTable, writer: &Writer, numbers: std::ops::Range<u64>) {
    let sites = numbers.map(|number| site(table, writer, (0..=number % 30).map(|depth| number * 100 + depth)));
    let last = sites.inspect(|&site| _ = writer.allocated(site, 8)).reduce(|previous, site| {
        writer.released(previous, 8, Release::Freed);
        site
    });
    writer.released(last.unwrap(), 8, Release::Freed);
}

fn offsets(recording: &Recording, id: RecordId) -> Vec<u64> {
    let site = recording.sites.iter().find(|site| site.id == id).unwrap();
    recording.native_stack(site.origin.native).map(|frame| frame.offset).collect()
}

#[test]
fn only_stacks_that_no_report_needs_are_folded() {
    let ((_folder, writer), table) = (common::temporary_writer(), SiteTable::default());
    let [at_peak, at_mark, failed, live, late] = [1, 2, 3, 4, 5].map(|offset| [offset]);
    let passing = |stack: [u64; 1], bytes, meanwhile: &dyn Fn(RecordId)| {
        let id = site(&table, &writer, stack);
        writer.allocated(id, bytes);
        meanwhile(id);
        writer.released(id, bytes, Release::Freed);
        id
    };
    let mark = |_| _ = writer.add_note(&Note::Mark(Mark { holdings: writer.holdings(), ..Mark::default() }));
    let mut kept = vec![passing(at_peak, 1 << 20, &|_| ()), passing(at_mark, 8, &mark)];
    kept.extend([passing(failed, 8, &|id| _ = writer.failed(id)), site(&table, &writer, live)]);
    writer.allocated(kept[3], 8);
    churn(&table, &writer, 1..STACKS / 2);
    let half_way_bytes = writer.path().metadata().unwrap().len();
    churn(&table, &writer, STACKS / 2..STACKS);
    kept.push(site(&table, &writer, late));
    writer.allocated(kept[4], 8);

    assert!(writer.path().metadata().unwrap().len() <= half_way_bytes + half_way_bytes / 10);
    let recording = Recording::open(writer.path()).unwrap();
    assert_eq!(recording.damage, None);
    assert_eq!(kept.iter().flat_map(|&id| offsets(&recording, id)).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
    assert_eq!(recording.sites.iter().map(|site| site.allocated.blocks).sum::<u64>(), STACKS + 4);
    let late = recording.sites.iter().find(|site| site.id == kept[4]).unwrap();
    let history = recording.history(late);
    assert!(history[..history.len() - 1].iter().all(|range| range.greatest == 0), "{history:?}");
}

#[test]
fn a_recursion_is_folded_only_once_stacks_are_too_many() {
    let ((_folder, writer), table) = (common::temporary_writer(), SiteTable::default());
    let early = site(&table, &writer, [1, 2, 2, 3]);
    writer.allocated(early, 8);
    assert_ne!(early, site(&table, &writer, [1, 2, 3]));
    churn(&table, &writer, 1..2 * KEPT_IDLE_SITES as u64);
    assert_eq!(site(&table, &writer, [1, 2, 2, 2, 3]), site(&table, &writer, [1, 2, 3]));
    assert_eq!(site(&table, &writer, [1, 2, 2, 3]), early);
}
