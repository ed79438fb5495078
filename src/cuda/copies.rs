//! Copies and fills, whose sources and destinations are uses of blocks.

use super::Real;
use gpuleak_capture::driver::{self, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::python;
use gpuleak_capture::recorder::{self, Toucher};

/// `CUDA_MEMCPY2D`, up to the destination's address.
pub type Copy2d = [u64; 12];
/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`, up to the destination's address.
pub type Copy3d = [u64; 18];
/// `CUDA_MEMCPY3D_BATCH_OP`: a source and a destination of five words, each a kind and then an address or a handle.
pub type BatchOperation = [u64; 14];

fn forward(call: Call<impl Real>, used: impl FnOnce()) -> Status {
    let status = call.forward();
    if status == SUCCESS {
        used();
    }
    status
}

fn ends(to: u64, from: u64, stream: usize) {
    recorder::used(stream, |toucher: &mut Toucher| {
        toucher.words([from].into_iter());
        toucher.copied();
        toucher.words([to].into_iter());
    });
}

/// Moving a module off the card, as Lightning does when it has finished, does not count as a use of its tensors.
fn download(to: u64, from: u64, stream: usize) {
    if !python::interpreter().is_some_and(|python| python.is_moving_a_module()) {
        ends(to, from, stream);
    }
}

/// Kernels can use an address that is copied to the card without having it in their arguments.
fn upload(to: u64, from: u64, bytes: u64, stream: usize) {
    ends(to, from, stream);
    recorder::search_upload(to, from, bytes);
}

/// A copy whose source and destination may each be on the host or the card.
fn between_any(to: u64, from: u64, bytes: u64, stream: usize) {
    let is_upload = recorder::recording().is_some() && !driver::is_device_memory(from);
    if is_upload { upload(to, from, bytes, stream) } else { download(to, from, stream) }
}

/// A copy from the card. A source or destination that is a CUDA array is given as 0.
pub fn plain(call: Call<impl Real>, to: u64, from: u64, stream: usize) -> Status {
    forward(call, || download(to, from, stream))
}

pub fn from_host(call: Call<impl Real>, to: u64, from: u64, bytes: u64, stream: usize) -> Status {
    forward(call, || upload(to, from, bytes, stream))
}

pub fn unified(call: Call<impl Real>, to: u64, from: u64, bytes: u64, stream: usize) -> Status {
    forward(call, || between_any(to, from, bytes, stream))
}

pub fn batch(call: Call<impl Real>, [to, from, bytes]: [Out<u64>; 3], count: usize, stream: usize) -> Status {
    forward(call, || (0..count).for_each(|index| between_any(to.at(index), from.at(index), bytes.at(index), stream)))
}

/// Both structures describe the source and then the destination, each with a kind, a host and a device address.
pub fn shaped<const WORDS: usize>(call: Call<impl Real>, copy: Out<[u64; WORDS]>, stream: usize) -> Status
where
    [u64; WORDS]: Default,
{
    const HOST: u32 = 1;
    forward(call, || {
        let (words, source) = (copy.get(), if WORDS == 12 { 4 } else { 6 });
        let address = |device: usize| words[device - usize::from(words[device - 2] as u32 == HOST)];
        ends(address(WORDS - 1), address(source), stream);
    })
}

pub fn shaped_batch(call: Call<impl Real>, operations: Out<BatchOperation>, count: usize, stream: usize) -> Status {
    forward(call, || (0..count).map(|index| operations.at(index)).for_each(|words| ends(words[6], words[1], stream)))
}

/// A fill, or a stream's wait for or write of one value.
pub fn at(call: Call<impl Real>, address: u64, stream: usize) -> Status {
    forward(call, || recorder::used(stream, |toucher| toucher.words([address].into_iter())))
}
