//! Threads that count at the same time, and very many sites.

#![allow(clippy::unwrap_used)]

mod common;

use gpuleak_recording::read::Recording;
use gpuleak_recording::write::{Release, Writer};
use gpuleak_recording::{Amount, Gap, Layer, Memory, RecordId, SiteKind, SiteOrigin};
use tempfile::TempDir;

fn writer_with_sites(count: usize) -> (TempDir, Writer, Vec<RecordId>) {
    let (folder, writer) = common::temporary_writer();
    let origin = SiteOrigin { call: writer.add_text(b"call"), ..SiteOrigin::default() };
    let sites =
        (0..count).map(|_| writer.add_site(SiteKind::new(Layer::Cuda, Memory::Device, Some(0)), origin)).collect();
    (folder, writer, sites)
}

#[test]
fn many_threads_are_counted_exactly() {
    const THREADS: u64 = 40;
    const ROUNDS: u64 = 20_000;
    let (_folder, writer, sites) = writer_with_sites(2);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for round in 0..ROUNDS {
                    writer.allocated(sites[0], 10);
                    if round % 100 != 0 {
                        writer.released(sites[0], 10, Release::Freed);
                    }
                }
            });
        }
    });
    let kept = Amount { bytes: THREADS * ROUNDS / 10, blocks: THREADS * ROUNDS / 100 };
    assert_eq!((writer.holdings(), writer.cuda_bytes(0)), (vec![(sites[0], kept)], kept.bytes));
    writer.allocated(sites[1], 5000);
    writer.released(sites[1], 5000, Release::Freed);
    assert_eq!(writer.clock(), THREADS * ROUNDS + 1);

    let recording = Recording::open(writer.path()).unwrap();
    let site = &recording.sites[0];
    assert_eq!((recording.sites.len(), site.live, site.allocated.blocks), (2, kept, THREADS * ROUNDS));
    assert_eq!((recording.accounts[0].peak_bytes, site.bytes_at_peak), (kept.bytes + 5000, kept.bytes));
    let floors: Vec<_> = recording.history(site).iter().map(|range| range.least).collect();
    assert!(floors[floors.len() / 4] < floors[floors.len() / 2] && floors[floors.len() - 1] > kept.bytes / 10 * 9);
}

#[test]
fn past_the_limit_only_piles_get_a_history_and_the_rest_look_flat() {
    let (_folder, writer, sites) = writer_with_sites(20_010);
    for _ in 0..3 {
        sites.iter().for_each(|&site| _ = writer.allocated(site, 1));
    }
    for step in 0..60_000 {
        writer.allocated(sites[20_009], u64::from(step % 100 == 0));
    }
    let recording = Recording::open(writer.path()).unwrap();
    let floors =
        |index: usize| recording.history(&recording.sites[index]).iter().map(|range| range.least).collect::<Vec<_>>();
    assert!(recording.has_gap(Gap::FewHistories));
    assert!(floors(20_008).iter().all(|&floor| floor == 3));
    assert!(floors(20_009).is_sorted() && floors(20_009).last() > Some(&500));
}
