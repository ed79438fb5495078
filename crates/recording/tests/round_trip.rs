//! What is written is what is read, also from a damaged file.

#![allow(clippy::unwrap_used)]

mod common;

use gpuleak_recording::notes::Note;
use gpuleak_recording::read::{Error, Recording};
use gpuleak_recording::write::{NativeFrame, NoteRing, Release, Writer};
use gpuleak_recording::{Layer, Memory, Range, RecordId, SiteKind, SiteOrigin};
use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, any};
use proptest::{prop_assert, prop_assert_eq, proptest};
use tempfile::TempDir;

const SITES: usize = 4;

fn writer_with_sites() -> (TempDir, Writer, Vec<RecordId>) {
    let (folder, writer) = common::temporary_writer();
    let sites = (0..SITES as u32).map(|line| {
        let frame = writer.add_python_frame(writer.add_text("é.py".as_bytes()), writer.add_text(b"f"), line);
        let python = writer.add_python_stack(&[frame]);
        let native = writer.add_native_stack(&[NativeFrame { module: RecordId(40), offset: line.into() }]);
        let origin = SiteOrigin { python, native, ..SiteOrigin::default() };
        writer.add_site(SiteKind::new(Layer::Cuda, Memory::Device, Some(0)), origin)
    });
    let sites = sites.collect();
    (folder, writer, sites)
}

fn small_recording() -> Vec<u8> {
    let (_folder, writer, sites) = writer_with_sites();
    for step in 0..500 {
        writer.allocated(sites[step % SITES], 100);
    }
    let mut bytes = std::fs::read(writer.path()).unwrap();
    bytes.truncate(u64::from_le_bytes(bytes[16..24].try_into().unwrap()) as usize * 8);
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn counters_peaks_and_histories_match_a_full_log(
        bursts in vec((0..SITES, any::<bool>(), 1u64..2000, 1usize..400), 1..60),
    ) {
        let (_folder, writer, sites) = writer_with_sites();
        let mut blocks = vec![Vec::new(); SITES];
        let mut live = [0u64; SITES];
        let (mut at_peak, mut clock) = (live, 0u64);
        let mut log = vec![(clock, live)];
        for (site, allocate, bytes, repeats) in bursts {
            for _ in 0..repeats {
                if allocate {
                    clock += 1;
                    log.push((clock, live));
                    writer.allocated(sites[site], bytes);
                    blocks[site].push(bytes);
                    live[site] += bytes;
                } else if let Some(bytes) = blocks[site].pop() {
                    writer.released(sites[site], bytes, Release::Freed);
                    live[site] -= bytes;
                }
                log.push((clock, live));
                if live.iter().sum::<u64>() > at_peak.iter().sum() {
                    at_peak = live;
                }
            }
        }

        let recording = Recording::open(writer.path()).unwrap();
        prop_assert_eq!(&recording.damage, &None);
        prop_assert_eq!(recording.accounts[0].peak_bytes, at_peak.iter().sum::<u64>());
        for (index, site) in recording.sites.iter().enumerate() {
            prop_assert_eq!((site.live.bytes, site.live.blocks), (live[index], blocks[index].len() as u64));
            prop_assert_eq!(site.bytes_at_peak, at_peak[index]);
            let expected: Vec<Range> = recording.grid.buckets().map(|bucket| {
                let position = |clock| log.partition_point(|entry| entry.0 < clock);
                let levels = || log[position(bucket.start)..position(bucket.end)].iter().map(|entry| entry.1[index]);
                Range { least: levels().min().unwrap(), greatest: levels().max().unwrap() }
            }).collect();
            prop_assert_eq!(recording.history(site), expected);
        }
    }

    #[test]
    fn a_cut_file_says_that_it_is_damaged(share in 0.0..1.0f64) {
        let bytes = small_recording();
        match Recording::read(&bytes[..(bytes.len() as f64 * share) as usize]) {
            Ok(recording) => prop_assert!(recording.damage.is_some()),
            Err(error) => prop_assert!(matches!(error, Error::CutShort)),
        }
    }

    #[test]
    fn overwritten_words_leave_histories_of_the_right_length(changes in vec((2usize..1200, any::<u64>(), 0u32..64), 1..200)) {
        let mut bytes = small_recording();
        for (position, value, shift) in changes {
            // The header, or the sites and histories at the end.
            let start = if position < 32 { position * 8 } else { bytes.len() - (position - 31) * 8 };
            bytes[start..start + 8].copy_from_slice(&(value >> shift).to_le_bytes());
        }
        let recording = Recording::read(&bytes[..]).unwrap();
        let buckets = recording.grid.buckets().count();
        prop_assert_eq!(recording.timeline_ms().len(), buckets);
        for site in &recording.sites {
            prop_assert_eq!(recording.history(site).len(), buckets);
        }
    }
}

#[test]
fn stacks_come_back_as_written() {
    let recording = Recording::read(&small_recording()[..]).unwrap();
    let origin = recording.sites[2].origin;
    let frames: Vec<_> = recording.python_stack(origin.python).filter_map(|id| recording.python_frame(id)).collect();
    assert_eq!((frames.len(), frames[0].file.as_str(), frames[0].line), (1, "é.py", 2));
    let native: Vec<_> = recording.native_stack(origin.native).collect();
    assert_eq!(native, [NativeFrame { module: RecordId(40), offset: 2 }]);
}

#[test]
fn the_lock_lasts_as_long_as_the_writer() {
    let (folder, writer, _) = writer_with_sites();
    assert!(Recording::open(writer.path()).unwrap().has_writer);
    drop(writer);
    assert!(!Recording::open(&folder.path().join("a.gpuleak")).unwrap().has_writer);
}

#[test]
fn a_ring_keeps_the_latest_notes_without_growing() {
    let (_folder, writer, _) = writer_with_sites();
    let size_before = writer.path().metadata().unwrap().len();
    let mut ring = NoteRing::<2>::default();
    for number in 0..20_000 {
        writer.add_note_to(&mut ring, &Note::BlindSpot(format!("{number}{}", " ".repeat(number % 300))));
    }
    let mut numbers: Vec<u32> = Recording::open(writer.path())
        .unwrap()
        .notes
        .blind_spots
        .iter()
        .map(|text| text.trim().parse().unwrap())
        .collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [19_997, 19_998, 19_999]);
    assert_eq!(writer.path().metadata().unwrap().len(), size_before);
}

#[test]
fn foreign_and_newer_files_are_refused() {
    assert!(matches!(Recording::read(&[b'x'; 999][..]), Err(Error::NotARecording)));
    let mut bytes = small_recording();
    bytes[8] = 99;
    assert!(matches!(Recording::read(&bytes[..]), Err(Error::Newer(99))));
}
