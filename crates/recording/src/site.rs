//! What a site is: a distinct stack, per layer, kind of memory and device.

use crate::RecordId;
use serde::{Deserialize, Serialize};
use std::iter::Sum;
use std::ops::Add;

/// Declares an enum that is stored as one byte and shown by name.
macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($(#[$variant_doc])* $variant = $code,)* }

        impl $name {
            #[inline]
            pub(crate) fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

stored_enum! {
    /// Who handed a block out. A pool's blocks lie inside CUDA's, so layers must never be summed.
    Layer {
        /// The CUDA driver or runtime.
        Cuda = 0,
        /// PyTorch's allocator.
        PyTorch = 1,
        /// MXNet's storage manager.
        MxNet = 2,
        /// Theano's libgpuarray, or CNMeM.
        Theano = 3,
        /// CuPy's memory pools.
        CuPy = 4,
        /// JAX's buffers.
        Jax = 5,
        /// TensorFlow's BFC allocator.
        TensorFlow = 6,
        /// The buffers of RAPIDS' memory manager.
        Rmm = 7,
        /// The scratch pool of ggml's CUDA backend.
        Ggml = 8,
        /// ONNX Runtime's arena.
        OnnxRuntime = 9,
    }
}

stored_enum! {
    /// Where a block lives.
    Memory {
        /// On the card.
        Device = 0,
        /// Unified memory, which moves between the card and the host.
        Managed = 1,
        /// Page-locked host memory, allocated or registered.
        Pinned = 2,
    }
}

stored_enum! {
    /// How a site's blocks count.
    Role {
        /// Memory in use.
        Block = 0,
        /// A CUDA block that a pool took to cut its own blocks from. Never a leak.
        Segment = 1,
        /// A framework's array that has a CUDA block to itself, and so counts in both layers.
        Unpooled = 2,
        /// No blocks: the stack of a call that failed, or that took memory for the driver's own use.
        Call = 3,
        /// Another process's memory, opened here. Listed, but in no total.
        Imported = 4,
        /// No memory: streams, modules and executable graphs, one byte each, calls that are only counted, or the
        /// sum of the unlisted blocks from before attaching that have been freed.
        Handle = 5,
    }
}

/// What a site's blocks are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteKind {
    /// Who handed them out.
    pub layer: Layer,
    /// Where they live.
    pub memory: Memory,
    /// How they count.
    pub role: Role,
    /// The device's ordinal in the process, if the memory belongs to one that could be told.
    pub device: Option<u8>,
    /// For a segment, the pool that took it.
    pub pool: Option<Layer>,
    /// Allocated during a backward pass.
    pub backward: bool,
    /// Scratch memory that a framework keeps for a library such as cuBLAS, or the temporaries of a computation of JAX's.
    pub workspace: bool,
    /// Allocated during a graph capture. Such a segment is the graph's own, and is not free cache.
    pub captured: bool,
    /// Allocated before gpuleak attached, so it has no stack, and its blocks count as born when they were listed.
    pub is_older: bool,
    /// For a tensor that Python code made, outside a backward pass: whether one of PyTorch's modules was being called.
    pub in_module_call: Option<bool>,
}

/// The two values of [`SiteKind::in_module_call`], as bits of a packed kind.
pub(crate) const IN_MODULE_CALL: u64 = 8 << 40;
pub(crate) const OUTSIDE_MODULE_CALLS: u64 = 16 << 40;

impl SiteKind {
    /// Ordinary blocks.
    pub const fn new(layer: Layer, memory: Memory, device: Option<u8>) -> Self {
        Self {
            layer,
            memory,
            role: Role::Block,
            device,
            pool: None,
            backward: false,
            workspace: false,
            captured: false,
            is_older: false,
            in_module_call: None,
        }
    }

    /// Whether the blocks count towards `peak_bytes`.
    #[inline]
    pub fn is_in_use(self) -> bool {
        matches!(self.role, Role::Block | Role::Unpooled)
    }

    /// Whether the blocks are a framework's arrays.
    #[inline]
    pub fn is_array(self) -> bool {
        self.layer != Layer::Cuda && self.is_in_use()
    }

    /// Whether each block was requested through a CUDA call.
    #[inline]
    pub fn is_cuda_block(self) -> bool {
        matches!((self.layer, self.role), (Layer::Cuda, Role::Block) | (_, Role::Segment | Role::Unpooled))
    }

    /// The stored form, which is also a fine hash key.
    #[inline]
    pub fn pack(self) -> u64 {
        let device = self.device.unwrap_or(u8::MAX);
        let pool = self.pool.unwrap_or(Layer::Cuda) as u8;
        let flags = u8::from(self.backward)
            | u8::from(self.workspace) << 1
            | u8::from(self.captured) << 2
            | u8::from(self.is_older) << 5;
        let side = self.in_module_call.map_or(0, |is_in| if is_in { IN_MODULE_CALL } else { OUTSIDE_MODULE_CALLS });
        u64::from_le_bytes([self.layer as u8, self.memory as u8, self.role as u8, device, pool, flags, 0, 0]) | side
    }

    /// Whether a packed kind is that of arrays in a framework's pool, which most allocations are.
    #[inline(always)]
    pub(crate) fn is_pooled_array(word: u64) -> bool {
        let [layer, _, role, ..] = word.to_le_bytes();
        (layer != Layer::Cuda as u8) & (role == Role::Block as u8)
    }

    #[inline]
    pub(crate) fn unpack(word: u64) -> Option<Self> {
        let [layer, memory, role, device, pool, flags, ..] = word.to_le_bytes();
        Some(Self {
            layer: Layer::from_code(layer)?,
            memory: Memory::from_code(memory)?,
            role: Role::from_code(role)?,
            device: (device != u8::MAX).then_some(device),
            pool: Layer::from_code(pool).filter(|&pool| pool != Layer::Cuda),
            backward: flags & 1 != 0,
            workspace: flags & 2 != 0,
            captured: flags & 4 != 0,
            is_older: flags & 32 != 0,
            in_module_call: (word & (IN_MODULE_CALL | OUTSIDE_MODULE_CALLS) != 0).then_some(word & IN_MODULE_CALL != 0),
        })
    }
}

/// Where a site's blocks come from. Any part may be absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteOrigin {
    /// The allocating thread's Python stack.
    pub python: RecordId,
    /// The Python stack of the thread that asked for the work, such as the caller of `backward()`.
    pub carried: RecordId,
    /// The native stack. For arrays with Python frames, only that of the site's first allocation.
    pub native: RecordId,
    /// The name of the CUDA call.
    pub call: RecordId,
}

/// So many bytes in so many blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// Their total size.
    pub bytes: u64,
    /// How many.
    pub blocks: u64,
}

impl Amount {
    /// What is left without `other`, saturating at zero.
    #[must_use]
    pub fn less(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), blocks: self.blocks.saturating_sub(other.blocks) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), blocks: self.blocks.saturating_add(other.blocks) }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
