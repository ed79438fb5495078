//! Graphs. A block that a graph allocates and does not free comes with each launch, and outlives the graph.

use super::{Real, on_success, overhead};
use crate::pools;
use gpuleak_capture::driver::{self, Location, MemoryNode, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, CudaRequest, PerRecording, Recorder};
use gpuleak_ledger::{Block, Family, Map, Owner};
use gpuleak_recording::write::Release;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// For each executable graph, the nodes whose effect outlasts a launch.
static LASTING_NODES: PerRecording<Map<u64, Arc<[MemoryNode]>>> = PerRecording::new();

pub fn begin_capture(call: Call<impl Real>) -> Status {
    on_success(call, |recorder| _ = recorder.captures.fetch_add(1, Relaxed))
}

/// A capture that was ruined ends too.
pub fn end_capture(call: Call<impl Real>) -> Status {
    recorder::if_started(|recorder| recorder.captures.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)));
    call.forward()
}

/// Leaves out each allocation that a later node frees, and that free.
fn lasting(nodes: Vec<MemoryNode>) -> Arc<[MemoryNode]> {
    let (mut lasting, mut allocated) = (Vec::new(), HashSet::new());
    for node in nodes {
        match node {
            MemoryNode::Frees(freed) if allocated.remove(&freed) => {
                lasting.retain(|node| !matches!(*node, MemoryNode::Allocates { address, .. } if address == freed));
            }
            MemoryNode::Frees(_) => lasting.push(node),
            MemoryNode::Allocates { address, .. } => {
                allocated.insert(address);
                lasting.push(node);
            }
        }
    }
    lasting.into()
}

pub fn instantiate(call: Call<impl Real>, out: Out<u64>, graph: u64) -> Status {
    let status = overhead::create(call, out);
    if status == SUCCESS {
        recorder::if_started(|recorder| {
            let nodes = Some(driver::memory_nodes(graph)).filter(|nodes| !nodes.is_empty())?;
            recorder.driver_pools.note_use();
            LASTING_NODES.of(recorder).insert(out.get(), lasting(nodes))
        });
    }
    status
}

pub fn destroy(call: Call<impl Real>, graph: u64) -> Status {
    recorder::if_started(|recorder| LASTING_NODES.of(recorder).remove(&graph));
    overhead::destroy(call, graph)
}

#[inline]
pub fn launch(call: Call<impl Real>, graph: u64) -> Status {
    let entry = call.entry;
    super::launches::count(call.thread());
    let status = overhead::first_use(call, graph);
    // A graph's kernels are launched without their arguments being seen.
    recorder::if_started(Recorder::hide_uses);
    if status == SUCCESS && recorder::recording().is_some_and(|recorder| recorder.driver_pools.are_used()) {
        recorder::if_started(|recorder| {
            let nodes = LASTING_NODES.of(recorder).get(&graph).map(|nodes| nodes.clone())?;
            nodes.iter().for_each(|node| apply(recorder, entry.name(), node));
            Some(())
        });
    }
    status
}

fn apply(recorder: &Recorder, call: &'static str, node: &MemoryNode) {
    // Launching again frees what the last launch left at the same address.
    let (MemoryNode::Frees(address) | MemoryNode::Allocates { address, .. }) = *node;
    if let Some(block) = recorder.take_block(address) {
        recorder.released(block.charge, Release::Freed);
    }
    if let MemoryNode::Allocates { bytes, properties, .. } = *node {
        let Location { memory, device } = Location::of(properties);
        let charge = recorder.cuda_allocated(&CudaRequest {
            classify: pools::claim,
            call,
            memory,
            device,
            is_ordered: true,
            bytes,
        });
        recorder.insert_block(address, Block { charge, family: Family::Linear, owner: Owner::Process });
    }
}
