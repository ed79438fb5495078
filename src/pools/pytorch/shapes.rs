//! Tensors' shapes and types. The allocator is told only a size, inside one of these calls.

use crate::pools::needs::Need;
use gpuleak_capture::arch::ResultAddress;
use gpuleak_capture::hook::Call;
use gpuleak_capture::recorder::{self, Recorder};
use gpuleak_capture::sys::stacks::wipe_after_pool;
use gpuleak_capture::sys::thread::Making;
use gpuleak_linux::hint::rarely;

// Before 2.2, `optional` was PyTorch's own.
hooks! {
    linked;

    empty "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
        (result: ResultAddress, sizes: *const u64, rank: usize, allocator: usize, keys: u64, type_code: u8, format: u16)
        => |call| on_making(call, sizes, rank, Some(type_code));
    empty_1_13 "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeENS1_8optionalINS1_12MemoryFormatEEE"
        (result: ResultAddress, sizes: *const u64, rank: usize, allocator: usize, keys: u64, type_code: u8, format: u16)
        => |call| on_making(call, sizes, rank, Some(type_code));
    empty_strided "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
        (result: ResultAddress, sizes: *const u64, rank: usize, strides: usize, stride_count: usize, allocator: usize, keys: u64, type_code: u8)
        => |call| on_making(call, sizes, rank, Some(type_code));
    resize "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"
        (tensor: usize, sizes: *const u64, rank: usize, format: u16)
        => |call| on_making(call, sizes, rank, None);
    resize_1_13 "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEENS4_8optionalINS4_12MemoryFormatEEE"
        (tensor: usize, sizes: *const u64, rank: usize, format: u16)
        => |call| on_making(call, sizes, rank, None);
}

pub(super) static NEED: Need = Need::new(
    &["libtorch_cuda"],
    &[&empty::ENTRY, &empty_1_13::ENTRY],
    "This PyTorch does not show its tensors' shapes, so gpuleak fit cannot name a batch.",
);

#[inline(always)]
fn on_making(call: Call<impl FnOnce() -> usize>, sizes: *const u64, rank: usize, type_code: Option<u8>) -> usize {
    // SAFETY: the two are an `IntArrayRef`, which the caller keeps for the length of the call.
    let _making = unsafe { Making::begin(sizes, rank, type_code) };
    let result = call.forward();
    // To make room in its hash table, the allocator moves older tensors' addresses by way of the stack.
    if rarely(recorder::recording().is_some_and(Recorder::is_watching_launches)) {
        wipe_after_pool();
    }
    result
}
