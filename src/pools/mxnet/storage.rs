//! `StorageImpl`, which sits above every type of pool.

use super::Context;
use super::virtual_table::Class;
use gpuleak_capture::sys::thread::{self, Scoped};
use gpuleak_capture::{process, recorder};
use gpuleak_recording::{Layer, Memory, SiteKind};

pub static CLASS: Class = Class::named(&[c"N5mxnet11StorageImplE"]);

const ALLOC: usize = 0;
const FREE: usize = 2;
const DIRECT_FREE: usize = 3;

type Alloc = unsafe extern "C-unwind" fn(usize, *mut Handle);
type Free = unsafe extern "C-unwind" fn(usize, Handle);

/// `Storage::Handle`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Handle {
    address: u64,
    bytes: u64,
    context: Context,
    shared_memory: [i32; 2],
}

impl Handle {
    fn kind(self) -> SiteKind {
        SiteKind::new(Layer::MxNet, Memory::Device, u8::try_from(self.context.device).ok())
    }
}

pub fn overrides(methods: &mut [usize]) {
    methods[ALLOC] = alloc as Alloc as usize;
    methods[FREE] = free::<FREE> as Free as usize;
    methods[DIRECT_FREE] = free::<DIRECT_FREE> as Free as usize;
}

/// A request that failed. It is dropped only when the allocator throws.
struct Unmet(Handle);

impl Drop for Unmet {
    fn drop(&mut self) {
        // The allocator also throws for a device that does not exist, which is not running out of memory.
        if thread::current().segment_refused.get() {
            recorder::if_started(|recorder| recorder.pool_refused(self.0.kind(), Some(self.0.bytes)));
        }
    }
}

unsafe extern "C-unwind" fn alloc(storage: usize, handle: *mut Handle) {
    // SAFETY: the caller passes a handle with the size and context filled in.
    let request = unsafe { *handle };
    // SAFETY: the method that was called, with its own arguments. It fills in the address.
    let real = || unsafe {
        CLASS.real::<Alloc>(ALLOC)(storage, handle);
        (*handle).address
    };
    if !request.context.is_gpu() {
        real();
        return;
    }
    let unmet = Unmet(request);
    let address = {
        let _in_pool = Scoped::set(&thread::current().in_pool, Some(Layer::MxNet));
        real()
    };
    std::mem::forget(unmet);
    if address != 0 && request.bytes != 0 {
        process::array_allocated(|| request.kind(), address, request.bytes);
    }
}

unsafe extern "C-unwind" fn free<const SLOT: usize>(storage: usize, handle: Handle) {
    if handle.context.is_gpu() {
        recorder::array_freed(handle.address);
    }
    // SAFETY: the method that was called, with its own arguments.
    unsafe { CLASS.real::<Free>(SLOT)(storage, handle) }
}
