//! Graphs. A block that a graph allocates and does not free comes with each launch, and outlives the graph.

use super::allocate::Location;
use super::driver::{self, MemoryNode};
use super::{Real, SUCCESS, Status, on_success, overhead};
use crate::loader::{Call, Out};
use crate::recorder::{self, CudaRequest, Recorder};
use gpuleak_ledger::{Block, Family, Map, Owner};
use gpuleak_recording::write::Release;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

#[derive(Default)]
pub struct Graphs {
    captures: AtomicU32,
    uses_driver_pools: AtomicBool,
    /// For each executable graph, the nodes whose effect outlasts a launch.
    lasting_nodes: Map<u64, Arc<[MemoryNode]>>,
}

impl Graphs {
    /// Whether any thread is capturing. A backward pass allocates on another thread than the one that began.
    pub fn is_capturing(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }

    pub fn note_driver_pools(&self) {
        self.uses_driver_pools.store(true, Relaxed);
    }

    /// Whether the program has stream-ordered or graph allocations. Asking about the driver's pools would create them.
    pub fn uses_driver_pools(&self) -> bool {
        self.uses_driver_pools.load(Relaxed)
    }
}

pub fn begin_capture(call: Call<impl Real>) -> Status {
    on_success(call, |recorder| _ = recorder.graphs.captures.fetch_add(1, Relaxed))
}

/// A capture that was ruined ends too.
pub fn end_capture(call: Call<impl Real>) -> Status {
    recorder::if_started(|recorder| {
        recorder.graphs.captures.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1))
    });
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
    let status = overhead::measure(call);
    if status == SUCCESS {
        recorder::if_started(|recorder| {
            let nodes = Some(driver::memory_nodes(graph)).filter(|nodes| !nodes.is_empty())?;
            recorder.graphs.note_driver_pools();
            recorder.graphs.lasting_nodes.insert(out.get(), lasting(nodes))
        });
    }
    status
}

pub fn destroy(call: Call<impl Real>, graph: u64) -> Status {
    recorder::if_started(|recorder| recorder.graphs.lasting_nodes.remove(&graph));
    overhead::measure(call)
}

#[inline]
pub fn launch(call: Call<impl Real>, graph: u64) -> Status {
    let entry = call.entry;
    let status = overhead::launch(call, graph);
    if status == SUCCESS && recorder::recording().is_some_and(|recorder| recorder.graphs.uses_driver_pools()) {
        recorder::if_started(|recorder| {
            let nodes = recorder.graphs.lasting_nodes.get(&graph).map(|nodes| nodes.clone())?;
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
        let charge = recorder.cuda_allocated(&CudaRequest { call, memory, device, is_ordered: true, bytes });
        recorder.insert_block(address, Block { charge, family: Family::Linear, owner: Owner::Process });
    }
}
