//! Copies, whose two ends are uses of blocks.

use super::Real;
use gpuleak_capture::driver::{SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder;

/// Only a small copy is taken for a table of pointers, and only its start is searched.
const MAX_TABLE_BYTES: u64 = 1 << 20;
const SEARCHED_BYTES: u64 = 512;

/// `CUDA_MEMCPY2D`, up to the destination's address.
pub type Copy2d = [u64; 12];
/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`, up to the destination's address.
pub type Copy3d = [u64; 18];

fn forward(call: Call<impl Real>, stream: usize, find: impl FnOnce(&mut recorder::Toucher)) -> Status {
    let status = call.forward();
    if status == SUCCESS {
        recorder::used(stream, find);
    }
    status
}

fn ends(toucher: &mut recorder::Toucher, to: u64, from: u64) {
    toucher.words([from].into_iter());
    toucher.copied();
    toucher.words([to].into_iter());
}

pub fn plain(call: Call<impl Real>, to: u64, from: u64, stream: usize) -> Status {
    forward(call, stream, |toucher| ends(toucher, to, from))
}

/// Kernels can use an address that is copied to the card without having it in their arguments.
pub fn from_host(call: Call<impl Real>, to: u64, from: *const u64, bytes: u64, stream: usize) -> Status {
    // The driver also takes a source that this thread cannot read, so the kernel is asked to copy it.
    let mut words = [0; SEARCHED_BYTES as usize / 8];
    let is_table = bytes.is_multiple_of(8) && bytes <= MAX_TABLE_BYTES;
    let words = if is_table {
        gpuleak_capture::sys::peek(from as u64, &mut words[..bytes.min(SEARCHED_BYTES) as usize / 8])
    } else {
        &[]
    };
    forward(call, stream, |toucher| {
        ends(toucher, to, from as u64);
        words.iter().for_each(|&word| toucher.data(word));
    })
}

/// Both structures describe the source and then the destination, each with a host and a device address.
pub fn shaped<const WORDS: usize>(call: Call<impl Real>, copy: Out<[u64; WORDS]>, stream: usize) -> Status
where
    [u64; WORDS]: Default,
{
    forward(call, stream, |toucher| {
        let (words, source) = (copy.get(), if WORDS == 12 { 4 } else { 6 });
        ends(toucher, words[WORDS - 1], words[source]);
    })
}
