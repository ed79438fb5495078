//! Whether a PyTorch tensor's gradient can be touched.
//!
//! `tensor.grad = None` destroys the gradient before it clears the pointer, and gives up the GIL in between. Reading
//! `.grad` just then would use freed memory, so the gradient is first looked at from outside.

use crate::sys::{modules, peek};
use once_cell::race::OnceNonZeroUsize;
use std::num::NonZeroUsize;

/// `c10::TensorImpl::grad`, which returns the address of the pointer and takes no reference.
static GRAD: OnceNonZeroUsize = OnceNonZeroUsize::new();

/// Must come before a search, since a sealed copy must not call the loader.
pub fn look_up() {
    // `lookup::Library` would call `dlopen` under the GIL, at every search of a program without PyTorch.
    let find = || {
        let exports = modules::find_map(|module| module.is_named("libc10.so").then(|| module.exports()))?;
        NonZeroUsize::new(*exports.get(&b"_ZNK3c1010TensorImpl4gradEv"[..])?)
    };
    _ = GRAD.get_or_try_init(|| find().ok_or(()));
}

/// Whether native code has a reference. In newer releases, the top bit says that one belongs to the Python object.
fn is_owned(counts: u64) -> bool {
    u64::from(counts as u32) > counts >> 63
}

/// Whether the tensor has a gradient that is not being freed.
///
/// # Safety
/// `tensor` must be the address of a live `TensorImpl`.
pub unsafe fn has_live_gradient(tensor: u64) -> bool {
    let Some(grad) = GRAD.get() else { return false };
    // SAFETY: that is its signature, and a `Tensor` is one pointer. A `TensorImpl` starts with its table of methods.
    let (gradient, own_table) = unsafe {
        let grad = std::mem::transmute::<usize, extern "C-unwind" fn(u64) -> *const u64>(grad.get());
        (*grad(tensor), *(tensor as *const u64))
    };
    // Freed memory, and the placeholder for no gradient, do not start with an ordinary tensor's table.
    matches!(*peek(gradient, &mut [0; 2]), [table, counts] if table == own_table && is_owned(counts))
}
