//! ggml, under llama.cpp and ollama. Its buffers are plain CUDA blocks, and only its scratch memory is in a pool.

use super::method_tables::{Followed, Method};
use super::needs::{Caller, Callers};
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::sys::{GrowingList, modules};
use gpuleak_recording::Layer;
use std::ffi::CStr;

/// The method's slot in the vtable, after the two destructors.
const ALLOC: usize = 2;
const FREE: usize = 3;
const CLASSES: [&CStr; 2] = [c"18ggml_cuda_pool_vmm", c"18ggml_cuda_pool_leg"];

static POOLS: Followed = Followed::new();
/// The modules that were searched: each one's address, and the count of unloads at that time.
static SEARCHED: GrowingList<(usize, u64)> = GrowingList::new();

/// Hooks the pools. A model's buffers are allocated before any scratch memory, and by the module that has the pools.
pub fn follow(_: &Recorder, callers: &Callers) {
    let follow_in = |module: &modules::Loaded| {
        // A static build has the backend in the executable.
        let is_backend = module.links_to(&[c"cuMemSetAccess"]) || !module.path.is_empty();
        for table in CLASSES.into_iter().filter(|_| is_backend).filter_map(|class| module.methods_of(class)) {
            // SAFETY: these are `alloc(bytes, &given_bytes)` and `free(address, bytes)`.
            unsafe { POOLS.follow(module, table, &[(FREE, free as Method), (ALLOC, alloc)]) };
        }
    };
    let may_be_backend = |caller: &&Caller| caller.is_named("libggml-cuda") || caller.path.is_empty();
    for module in callers.iter().filter(may_be_backend).map(|caller| (caller.range.start, modules::unloads())) {
        if !SEARCHED.iter().any(|&it| it == module) {
            modules::with_module_at(module.0, follow_in);
            SEARCHED.add(|&it| it == module, || module);
        }
    }
}

unsafe extern "C-unwind" fn alloc(pool: usize, bytes: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
    let address = {
        let _in_pool = Scoped::set(&thread::current().in_pool, Some(Layer::Ggml));
        // SAFETY: this is that slot's hook.
        unsafe { POOLS.forward(ALLOC, [pool, bytes, c, d, e, f]) }
    };
    if bytes > 0 {
        recorder::if_started(|recorder| recorder.array_allocated_in(Layer::Ggml, address as u64, bytes as u64));
    }
    address
}

unsafe extern "C-unwind" fn free(pool: usize, address: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
    recorder::array_freed(address as u64);
    // SAFETY: this is that slot's hook.
    unsafe { POOLS.forward(FREE, [pool, address, c, d, e, f]) }
}
