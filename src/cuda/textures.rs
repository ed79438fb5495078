//! CUDA arrays, as behind textures.

use super::Real;
use super::allocate::{self, Kind};
use gpuleak_capture::driver::Status;
use gpuleak_capture::driver::textures::Descriptor3d;
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::process;

pub fn create(call: Call<impl Real>, out: Out<u64>, shape: impl Fn() -> Descriptor3d, levels: u32) -> Status {
    let bytes = || shape().bytes(levels).unwrap_or(0);
    allocate::allocate(call, Kind::Texture, bytes, || {
        if bytes() == 0 {
            process::starting(|recorder| {
                recorder.blind_spot("Sparse, deferred and compressed CUDA arrays are not counted.")
            });
        }
        (out.get(), bytes())
    })
}
