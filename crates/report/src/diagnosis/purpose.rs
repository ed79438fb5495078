//! What a site's blocks are for, as far as its frames and its holder tell.

use crate::model::{Frame, Purpose, is_users_cuda_call};
use gpuleak_recording::notes::{Container, Holder};
use gpuleak_recording::{Layer, SiteKind};
use std::sync::Arc;

/// The innermost tag decides.
pub fn of(kind: SiteKind, stack: &[Arc<Frame>], holder: Option<&Holder>) -> Purpose {
    let is_a_librarys = || kind.layer == Layer::Cuda && library_of(stack).is_some() && !is_users_cuda_call(stack);
    if kind.workspace || is_a_librarys() {
        Purpose::Workspace
    } else if kind.backward {
        Purpose::Gradients
    } else {
        stack.iter().find_map(|frame| frame.tags.purpose).unwrap_or(match holder.map(|holder| holder.container) {
            Some(Container::Model) => Purpose::Weights,
            Some(Container::Optimizer) => Purpose::OptimizerState,
            _ => Purpose::Other,
        })
    }
}

/// The vendor library that made a CUDA call for itself, whether shared or linked in.
pub fn library_of(stack: &[Arc<Frame>]) -> Option<&'static str> {
    stack.iter().find_map(|frame| frame.tags.vendor_library)
}
