//! Reading a recording while it is written.

#![allow(clippy::unwrap_used)]

mod common;

use gpuleak_recording::notes::Process;
use gpuleak_recording::read::Recording;
use gpuleak_recording::write::{Release, Writer};
use gpuleak_recording::{Layer, Memory, RecordId, SiteKind, SiteOrigin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const BLOCK_BYTES: u64 = 4096;
const COMMITTED: std::ops::Range<usize> = 16..24;
const HEADER_BYTES: usize = 256;

fn writer_with_site() -> (tempfile::TempDir, Writer, RecordId) {
    let (folder, writer) = common::temporary_writer();
    let site = writer.add_site(SiteKind::new(Layer::Cuda, Memory::Device, Some(0)), SiteOrigin::default());
    (folder, writer, site)
}

fn churn(writer: &Writer, site: RecordId, times: usize) {
    for _ in 0..times {
        writer.allocated(site, BLOCK_BYTES);
        writer.released(site, BLOCK_BYTES, Release::Freed);
    }
}

#[test]
fn no_counter_is_torn() {
    let ((_folder, writer, site), is_done) = (writer_with_site(), AtomicBool::new(false));
    let is_torn = |_: &usize| {
        let site = &Recording::open(writer.path()).unwrap().sites[0];
        [site.live, site.allocated].iter().any(|amount| amount.bytes != amount.blocks * BLOCK_BYTES)
    };
    let torn = std::thread::scope(|scope| {
        scope.spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).for_each(|_: u64| churn(&writer, site, 100)));
        let torn = (0..500).filter(is_torn).count();
        is_done.store(true, Relaxed);
        torn
    });
    assert_eq!(torn, 0);
}

#[test]
fn a_call_in_flight_at_a_kill_is_no_damage() {
    let (_folder, writer, site) = writer_with_site();
    let mut bytes = std::fs::read(writer.path()).unwrap();
    // The live bytes are the first thing that an allocation changes.
    bytes[(site.0 as usize + 3) * 8] = 1;
    let recording = Recording::read(&bytes[..]).unwrap();
    assert_eq!((recording.damage, recording.sites[0].live.bytes), (None, 1));
}

#[test]
fn a_history_beyond_what_was_read_shows_no_rise() {
    let (_folder, writer, site) = writer_with_site();
    let before = std::fs::read(writer.path()).unwrap();
    writer.allocated(site, BLOCK_BYTES);
    churn(&writer, site, 1000);
    let mut bytes = std::fs::read(writer.path()).unwrap();
    bytes[COMMITTED].copy_from_slice(&before[COMMITTED]);
    let recording = Recording::read(&bytes[..]).unwrap();
    assert!(recording.history(&recording.sites[0]).iter().all(|range| range.least == BLOCK_BYTES));
}

#[test]
fn what_happened_after_the_header_was_read_is_not_taken_for_the_past() {
    let (_folder, writer, site) = writer_with_site();
    churn(&writer, site, 1000);
    let before = std::fs::read(writer.path()).unwrap();
    (0..200).for_each(|_| _ = writer.allocated(site, BLOCK_BYTES));
    let mut bytes = std::fs::read(writer.path()).unwrap();
    bytes[..HEADER_BYTES].copy_from_slice(&before[..HEADER_BYTES]);
    let recording = Recording::read(&bytes[..]).unwrap();
    assert!(recording.history(&recording.sites[0]).iter().all(|range| range.least == 0));
}

#[test]
fn a_lock_that_briefly_outlasts_its_process_is_no_writer() {
    let folder = tempfile::tempdir().unwrap();
    let (path, no_such_pid) = (folder.path().join("a.gpuleak"), i32::MAX as u32);
    let writer = Writer::create(&path, Process { pid: no_such_pid, ..Process::default() }).unwrap();
    // As for a process in another pid namespace.
    assert!(Recording::open(&path).unwrap().has_writer);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(30));
            drop(writer);
        });
        assert!(!Recording::open(&path).unwrap().has_writer);
    });
}
