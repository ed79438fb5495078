//! PyTorch's memory from before attaching, from the snapshot that its allocator makes of itself.

use gpuleak_capture::driver::{self, Block};
use gpuleak_capture::process::attachment;
use gpuleak_capture::python::api::{Gil, Object};
use gpuleak_capture::recorder::{OlderSegment, Recorder};
use gpuleak_recording::{Layer, Memory};

const UNLISTED: &str =
    "This PyTorch's allocator gave no list of its memory, so its tensors from before attaching are not named.";
/// An expandable segment's pieces, in the pool for large tensors and in that for small ones.
const PIECE_BYTES: [u64; 2] = [20 << 20, 2 << 20];

struct Segment {
    segment: OlderSegment,
    /// The live tensors, each with its address and size.
    tensors: Vec<(u64, u64)>,
}

fn describe(entry: &Object) -> Option<Segment> {
    let number = |of: &Object, name| of.entry(name)?.integer();
    let (start, bytes) = (number(entry, c"address")?, number(entry, c"total_size")?);
    let (mut tensors, mut address) = (Vec::new(), start);
    for block in entry.entry(c"blocks")?.items() {
        let bytes = number(&block, c"size")?;
        tensors.extend((block.entry(c"state")?.text()? == "active_allocated").then_some((address, bytes)));
        address += bytes;
    }
    let is_expandable = number(entry, c"is_expandable") == Some(1);
    let is_small = entry.entry(c"segment_type")?.text()? == "small";
    let memory = driver::block_at(start).map_or(Memory::Device, |block| block.memory);
    let segment = OlderSegment {
        block: Block { range: start..start + bytes, device: number(entry, c"device")?.try_into().ok()?, memory },
        is_private: entry
            .entry(c"segment_pool_id")
            .is_some_and(|id| id.elements().any(|part| part.integer() != Some(0))),
        piece_bytes: PIECE_BYTES.into_iter().skip(is_small.into()).find(|&piece| is_expandable && bytes % piece == 0),
    };
    Some(Segment { segment, tensors })
}

fn snapshot(gil: Gil, module: &Object) -> Option<Vec<Segment>> {
    let (take, zero) = (module.attribute(c"_cuda_memorySnapshot")?, gil.number(0)?);
    // SAFETY: it is a new reference.
    let (none, no) = (unsafe { gil.own(gil.none()) }?, gil.boolean(false)?);
    // Releases take a pool's id and whether to add the history, or only the id, or nothing.
    let all_pools = gil.tuple(&[&zero, &zero, &no])?;
    let snapshot = take.apply(&all_pools).or_else(|| take.apply(&none)).or_else(|| take.apply_to(&[]))?;
    snapshot.entry(c"segments").unwrap_or(snapshot).items().iter().map(describe).collect()
}

pub fn list(recorder: &Recorder, gil: Gil) {
    let is_started = gil.loaded_module(c"torch.cuda").and_then(|it| it.attributes()?.entry(c"_initialized")?.is_true());
    let module = gil.loaded_module(c"torch._C").filter(|_| is_started == Some(true) && attachment::has_older_memory());
    let Some(module) = module else { return };
    let Some(segments) = snapshot(gil, &module) else { return recorder.blind_spot(UNLISTED) };
    for Segment { segment, tensors } in &segments {
        recorder.adopt_segment(Layer::PyTorch, segment);
        tensors.iter().for_each(|&(address, bytes)| recorder.adopt_array(Layer::PyTorch, address, bytes));
    }
    // Take a second snapshot, since other threads free tensors without the GIL.
    if let Some(later) = snapshot(gil, &module) {
        let tensors = later.iter().flat_map(|it| &it.tensors).map(|&(address, _)| address).collect();
        recorder.keep_only_older(
            Layer::PyTorch,
            &tensors,
            &later.iter().map(|it| it.segment.block.range.start).collect(),
        );
    }
}
