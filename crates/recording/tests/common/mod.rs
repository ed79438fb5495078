//! The set-up that the tests share.

use gpuleak_recording::notes::Process;
use gpuleak_recording::write::Writer;
use tempfile::TempDir;

/// Records in `a.gpuleak`. The pid is a real one, since a reader waits for the lock of a process that is gone.
pub fn temporary_writer() -> (TempDir, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let process = Process { pid: std::process::id(), ..Process::default() };
    let writer = Writer::create(&folder.path().join("a.gpuleak"), process).unwrap();
    (folder, writer)
}
