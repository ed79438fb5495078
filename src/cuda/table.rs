//! Every hooked CUDA entry point, one row each.
//!
//! The driver's bare `cuMemAlloc`, `cuMemFree` and so on take 32-bit sizes and predate CUDA 3.2, so they are left
//! alone. A runtime name whose signature differs between major versions must never be exported.

use super::allocate::{self, Kind, Location, PoolProperties, Stream};
use super::runtime::{Extent, PitchedPointer};
use super::{Status, context, free, resolver, virtual_memory};
use crate::loader::Out;
use gpuleak_ledger::Family;
use std::ffi::c_char;

hooks! {
    /// The ledger lives at this layer: shared, static and duplicated runtimes all end here.
    pub static DRIVER: Driver -> Status;

    cuGetProcAddress(name: *const c_char, out: Out<usize>, version: i32, flags: u64) since 11030
        => |call| resolver::resolve(call, name, out, version, flags);
    cuGetProcAddress_v2(name: *const c_char, out: Out<usize>, version: i32, flags: u64, found: usize) since 12000
        => |call| resolver::resolve(call, name, out, version, flags);

    cuMemAlloc_v2(out: Out<u64>, bytes: u64) since 3020
        => |call| allocate::block(call, Kind::Plain, out, bytes);
    cuMemAllocPitch_v2(out: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element: u32) since 3020
        => |call| allocate::pitched(call, width, height, || (out.get(), pitch.get()));
    cuMemAllocManaged(out: Out<u64>, bytes: u64, flags: u32) since 6000
        => |call| allocate::block(call, Kind::Managed, out, bytes);
    cuMemFree_v2(address: u64) since 3020
        => |call| free::block(call, Family::Linear, address);

    cuMemAllocHost_v2(out: Out<u64>, bytes: u64) since 3020
        => |call| allocate::block(call, Kind::Pinned, out, bytes);
    cuMemHostAlloc(out: Out<u64>, bytes: u64, flags: u32) since 2020
        => |call| allocate::block(call, Kind::Pinned, out, bytes);
    cuMemFreeHost(address: u64) since 2000
        => |call| free::block(call, Family::Pinned, address);
    cuMemHostRegister(address: u64, bytes: u64, flags: u32) since 4000
        => |call| allocate::registered(call, address, bytes);
    cuMemHostRegister_v2(address: u64, bytes: u64, flags: u32) since 6050
        => |call| allocate::registered(call, address, bytes);
    cuMemHostUnregister(address: u64) since 4000
        => |call| free::block(call, Family::Registered, address);

    cuMemAllocAsync(out: Out<u64>, bytes: u64, stream: usize) since 11020
        => |call| allocate::block(call, Kind::Ordered(Stream::legacy(stream), None), out, bytes);
    cuMemAllocAsync_ptsz(out: Out<u64>, bytes: u64, stream: usize) since 11020
        => |call| allocate::block(call, Kind::Ordered(Stream::per_thread(stream), None), out, bytes);
    cuMemAllocFromPoolAsync(out: Out<u64>, bytes: u64, pool: u64, stream: usize) since 11020
        => |call| allocate::block(call, Kind::Ordered(Stream::legacy(stream), Some(pool)), out, bytes);
    cuMemAllocFromPoolAsync_ptsz(out: Out<u64>, bytes: u64, pool: u64, stream: usize) since 11020
        => |call| allocate::block(call, Kind::Ordered(Stream::per_thread(stream), Some(pool)), out, bytes);
    cuMemFreeAsync(address: u64, stream: usize) since 11020
        => |call| free::ordered(call, address, Stream::legacy(stream));
    cuMemFreeAsync_ptsz(address: u64, stream: usize) since 11020
        => |call| free::ordered(call, address, Stream::per_thread(stream));
    cuMemPoolCreate(out: Out<u64>, properties: Out<PoolProperties>) since 11020
        => |call| allocate::create_pool(call, out, properties);
    cuMemPoolDestroy(pool: u64) since 11020
        => |call| allocate::destroy_pool(call, pool);

    cuMemCreate(out: Out<u64>, bytes: u64, properties: Out<PoolProperties>, flags: u64) since 10020
        => |call| virtual_memory::create(call, out, bytes, || Location::of(properties.get()));
    cuMemMap(address: u64, bytes: u64, offset: u64, handle: u64, flags: u64) since 10020
        => |call| virtual_memory::map(call, address, bytes, handle);
    cuMemRetainAllocationHandle(out: Out<u64>, address: u64) since 11000
        => |call| virtual_memory::retain(call, out, address);
    cuMemExportToShareableHandle(out: usize, handle: u64, kind: u32, flags: u64) since 10020
        => |call| virtual_memory::export(call);
    cuMemUnmap(address: u64, bytes: u64) since 10020
        => |call| virtual_memory::unmap(call, address, bytes);
    cuMemRelease(handle: u64) since 10020
        => |call| virtual_memory::release(call, handle);

    cuCtxCreate(out: Out<u64>, flags: u32, device: i32) since 2000
        => |call| context::create(call, out, device);
    cuCtxCreate_v2(out: Out<u64>, flags: u32, device: i32) since 3020
        => |call| context::create(call, out, device);
    cuCtxCreate_v3(out: Out<u64>, affinities: usize, count: i32, flags: u32, device: i32) since 11040
        => |call| context::create(call, out, device);
    cuCtxCreate_v4(out: Out<u64>, parameters: usize, flags: u32, device: i32) since 12050
        => |call| context::create(call, out, device);
    cuCtxAttach(out: Out<u64>, flags: u32) since 2000
        => |call| context::attach(call, out);
    cuCtxDetach(handle: u64) since 2000
        => |call| context::detach(call, handle);
    cuCtxDestroy(handle: u64) since 2000
        => |call| context::destroy(call, handle);
    cuCtxDestroy_v2(handle: u64) since 4000
        => |call| context::destroy(call, handle);
    cuDevicePrimaryCtxRetain(out: Out<u64>, device: i32) since 7000
        => |call| context::retain_primary(call, device);
    cuDevicePrimaryCtxRelease(device: i32) since 7000
        => |call| context::release_primary(call, Some(device));
    cuDevicePrimaryCtxRelease_v2(device: i32) since 11000
        => |call| context::release_primary(call, Some(device));
    cuDevicePrimaryCtxReset(device: i32) since 7000
        => |call| context::reset_primary(call, device);
    cuDevicePrimaryCtxReset_v2(device: i32) since 11000
        => |call| context::reset_primary(call, device);
    cuGreenCtxDestroy(handle: u64) since 12040
        => |call| context::release_primary(call, None);
}

hooks! {
    /// These record only what no driver hook recorded beneath them.
    pub static RUNTIME: Runtime -> Status;

    cudaMalloc(out: Out<u64>, bytes: u64)
        => |call| allocate::block(call, Kind::Plain, out, bytes);
    cudaMallocPitch(out: Out<u64>, pitch: Out<u64>, width: u64, height: u64)
        => |call| allocate::pitched(call, width, height, || (out.get(), pitch.get()));
    cudaMalloc3D(out: Out<PitchedPointer>, extent: Extent)
        => |call| allocate::pitched(call, extent.width, extent.rows(), || (out.get().address, out.get().pitch));
    cudaMallocManaged(out: Out<u64>, bytes: u64, flags: u32)
        => |call| allocate::block(call, Kind::Managed, out, bytes);
    cudaFree(address: u64)
        => |call| free::block(call, Family::Linear, address);

    cudaMallocHost(out: Out<u64>, bytes: u64)
        => |call| allocate::block(call, Kind::Pinned, out, bytes);
    cudaHostAlloc(out: Out<u64>, bytes: u64, flags: u32)
        => |call| allocate::block(call, Kind::Pinned, out, bytes);
    cudaFreeHost(address: u64)
        => |call| free::block(call, Family::Pinned, address);
    cudaHostRegister(address: u64, bytes: u64, flags: u32)
        => |call| allocate::registered(call, address, bytes);
    cudaHostUnregister(address: u64)
        => |call| free::block(call, Family::Registered, address);

    cudaMallocAsync(out: Out<u64>, bytes: u64, stream: usize)
        => |call| allocate::block(call, Kind::Ordered(Stream::legacy(stream), None), out, bytes);
    cudaMallocAsync_ptsz(out: Out<u64>, bytes: u64, stream: usize)
        => |call| allocate::block(call, Kind::Ordered(Stream::per_thread(stream), None), out, bytes);
    cudaMallocFromPoolAsync(out: Out<u64>, bytes: u64, pool: u64, stream: usize)
        => |call| allocate::block(call, Kind::Ordered(Stream::legacy(stream), Some(pool)), out, bytes);
    cudaMallocFromPoolAsync_ptsz(out: Out<u64>, bytes: u64, pool: u64, stream: usize)
        => |call| allocate::block(call, Kind::Ordered(Stream::per_thread(stream), Some(pool)), out, bytes);
    cudaFreeAsync(address: u64, stream: usize)
        => |call| free::ordered(call, address, Stream::legacy(stream));
    cudaFreeAsync_ptsz(address: u64, stream: usize)
        => |call| free::ordered(call, address, Stream::per_thread(stream));

    cudaDeviceReset()
        => |call| context::reset_runtime(call);
    cudaThreadExit()
        => |call| context::reset_runtime(call);
}
