//! What to do about running out, in each framework's terms.

use crate::model::{OutOfMemory, Purpose};
use crate::words::size;
use gpuleak_recording::notes::Neighbour;
use gpuleak_recording::{Layer, Memory};

pub fn neighbour(other: &Neighbour) -> String {
    let name = other.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("pid {}{name} {}", other.pid, other.bytes.map_or("an unknown amount".into(), size))
}

/// Weights, optimizer state and workspaces stay the same size with a smaller batch; the rest is taken to shrink with it.
pub fn working_set(error: &OutOfMemory, request_purpose: Purpose, shortfall_bytes: u64, is_capped: bool) -> String {
    let is_fixed =
        |purpose| matches!(purpose, Purpose::Weights | Purpose::OptimizerState | Purpose::Workspace | Purpose::Graphs);
    let shrinks = error.by_purpose.iter().filter(|share| !is_fixed(share.purpose) && share.purpose != Purpose::Cache);
    let scalable_bytes = shrinks.fold(0u64, |sum, share| sum.saturating_add(share.bytes));
    let request_bytes = error.request_bytes.filter(|_| !is_fixed(request_purpose)).unwrap_or(0);
    let wanted_bytes = scalable_bytes.saturating_add(request_bytes);
    let remedy = if error.memory == Memory::Pinned {
        "The host cannot lock more memory. Pin fewer or smaller buffers, or raise `ulimit -l`.".into()
    } else if wanted_bytes <= shortfall_bytes || wanted_bytes < error.in_use_bytes / LITTLE {
        match error.by_purpose.first().map(|share| share.purpose) {
            Some(Purpose::Weights | Purpose::OptimizerState) => "The model itself does not fit, so a smaller batch will not help. Use 16-bit or quantised weights, or shard it across GPUs.".into(),
            _ => "Too little is free for this. Hold less at once, or use a larger card.".into(),
        }
    } else {
        // Rounded down, and an upper bound: the step had not reached its peak when it failed.
        let percent =
            (((wanted_bytes - shortfall_bytes) as f64 / wanted_bytes as f64 * 20.0).floor() * 5.0).clamp(5.0, 95.0);
        let more = if error.layer == Layer::PyTorch {
            " Mixed precision, checkpointing, or torch.no_grad() for inference also help."
        } else {
            ""
        };
        format!(
            "Cut the batch or input to {percent:.0}% of its size at most; the rest of the step may need more.{more}"
        )
    };
    if is_capped {
        format!("{remedy} It was {}'s own limit that refused, not the card.", error.layer.title())
    } else {
        remedy
    }
}

/// Below one part in this many of the memory in use, shrinking the batch gains nothing.
const LITTLE: u64 = 10;
