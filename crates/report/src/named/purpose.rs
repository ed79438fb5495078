//! What a site's blocks are for, as far as its frames and its holder tell.

use crate::model::{CodeOrigin, Frame, Purpose, is_users_cuda_call};
use gpuleak_recording::notes::{Container, Holder};
use gpuleak_recording::{Layer, SiteKind};
use std::sync::Arc;

/// A site's purpose, from its kind, else from its innermost tagged frame, else from its holder.
pub fn of(kind: SiteKind, stack: &[Arc<Frame>], holder: Option<&Holder>) -> Purpose {
    let is_a_librarys = || kind.layer == Layer::Cuda && library_of(stack).is_some() && !is_users_cuda_call(stack);
    if kind.workspace && kind.layer == Layer::Jax {
        Purpose::Temporaries
    } else if kind.workspace || is_a_librarys() {
        Purpose::Workspace
    } else if kind.backward {
        Purpose::Gradients
    } else {
        tagged(stack).unwrap_or(match holder.map(|holder| holder.container) {
            Some(Container::Model) => Purpose::Weights,
            Some(Container::Optimizer) => Purpose::OptimizerState,
            _ => Purpose::Other,
        })
    }
}

/// The innermost tagged frame's purpose. None if an optimizer's `step` called the user's code back, as under Lightning.
fn tagged(stack: &[Arc<Frame>]) -> Option<Purpose> {
    let (inner, rest) = stack.split_at(stack.iter().position(|frame| frame.tags.purpose.is_some())?);
    let is_called_back =
        rest[0].function.as_deref() == Some("step") && inner.iter().any(|it| it.origin == CodeOrigin::User);
    rest[0].tags.purpose.filter(|_| !is_called_back)
}

/// The vendor library that made a CUDA call for itself, whether shared or linked in.
pub fn library_of(stack: &[Arc<Frame>]) -> Option<&'static str> {
    stack.iter().find_map(|frame| frame.tags.vendor_library)
}
