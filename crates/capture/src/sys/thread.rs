//! Each thread's state. Nothing here has a destructor, because hooks still fire after those have run.

use crate::arch::control_block;
use gpuleak_linux::hint::rarely;
use gpuleak_recording::shape::MAX_RANK;
use gpuleak_recording::{Layer, RecordId};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// A tensor's dimensions, borrowed from the call that makes it, and PyTorch's number for its type.
#[derive(Clone, Copy)]
pub struct Making {
    sizes: *const u64,
    rank: u32,
    /// The type outlasts the call, since a tensor that is resized was most likely made just before.
    pub type_code: u8,
}

impl Making {
    const NOTHING: Self = Self { sizes: std::ptr::null(), rank: u32::MAX, type_code: u8::MAX };

    /// Marks this thread as making such a tensor until the result is dropped.
    ///
    /// # Safety
    /// There must be `rank` words at `sizes` for that long.
    #[inline(always)]
    pub unsafe fn begin(sizes: *const u64, rank: usize, type_code: Option<u8>) -> Scoped<'static, Self> {
        let making = &current().making;
        let type_code = type_code.unwrap_or(making.get().type_code);
        making.set(Self { sizes, rank: rank as u32, type_code });
        Scoped(making, Self { type_code, ..Self::NOTHING })
    }

    /// The dimensions of the tensor that this thread is making, if any.
    pub fn dimensions() -> Option<Vec<u64>> {
        let Self { sizes, rank, .. } = Some(current().making.get()).filter(|it| it.rank as usize <= MAX_RANK)?;
        // SAFETY: as the caller of `begin` promised.
        Some((0..rank as usize).map(|index| unsafe { sizes.add(index).read() }).collect())
    }
}

/// A thread's state. The fields' order is fixed, so that the large array does not come between the small fields.
#[repr(C)]
pub struct Thread {
    /// Inside gpuleak's own bookkeeping.
    pub in_recorder: Cell<bool>,
    /// How many more times to ask the kernel whether this thread blocks SIGBUS. At 0 it is known not to.
    pub mask_checks_left: Cell<u8>,
    /// The program blocks SIGBUS on this thread, and gpuleak has unblocked it for a moment.
    pub lets_bus_errors_through: Cell<bool>,
    /// Inside a driver call that a hook is already recording.
    pub in_driver: Cell<bool>,
    /// Counts allocation calls, so that a runtime hook can tell whether a driver hook fired beneath it.
    pub allocation_calls: Cell<u32>,
    /// Where its `errno` lies, once it has recorded something.
    pub(super) errno: Cell<*mut std::ffi::c_int>,
    /// The address that a hook further out is freeing.
    pub freeing: Cell<u64>,
    /// CUDA has refused a pool a segment since the pool last handed out a block.
    pub segment_refused: Cell<bool>,
    /// The error number and size of the last CUDA allocation that ran out of memory, if no other has followed it.
    pub last_refusal: Cell<Option<(u64, u64)>>,
    /// Inside this framework's allocator, so that what it takes from CUDA is a segment.
    pub in_pool: Cell<Option<Layer>>,
    /// The Python stack that queued the work which this thread is doing.
    pub carried_stack: Cell<RecordId>,
    /// A framework is fetching a library's workspace.
    pub in_workspace: Cell<bool>,
    /// CuPy's next request for its hooks is for an array that is counted without them.
    pub skips_cupy_hook: Cell<bool>,
    /// The context that was last made current, or 0. It only tells apart first uses of a kernel.
    pub context: Cell<u64>,
    /// The handle that this thread last asked a framework about, for arrays that have no address.
    pub handle_asked_about: Cell<usize>,
    /// The site of a segment that this thread has taken since its last launch.
    pub new_segment: Cell<RecordId>,
    /// Counts this thread's launches, which reach the recording in batches.
    pub launches: Cell<u32>,
    /// The thread runs backward passes for others.
    pub runs_backward_passes: Cell<bool>,
    /// It is inside a call of `backward()` that gpuleak saw begin.
    pub has_open_pass: Cell<bool>,
    /// The tensor that PyTorch is making.
    pub making: Cell<Making>,
    /// The virtual table of the autograd node that is running, or 0.
    pub node_table: Cell<u64>,
    /// A hash of the type of the autograd node that is running, and of the sizes that it has allocated. Else 0.
    pub node_key: Cell<u64>,
    /// Between the handlers that run before and after `fork`.
    pub is_forking: Cell<bool>,
    /// The lowest and highest address of the thread's stack, once it has recorded something.
    pub stack_bounds: Cell<Option<(usize, usize)>>,
    /// Where its Python frames lay when they were last hashed. Only ever prefetched.
    pub last_frames: [Cell<usize>; 64],
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            in_recorder: Cell::new(false),
            mask_checks_left: Cell::new(1),
            lets_bus_errors_through: Cell::new(false),
            in_driver: Cell::new(false),
            allocation_calls: Cell::new(0),
            errno: Cell::new(std::ptr::null_mut()),
            freeing: Cell::new(0),
            segment_refused: Cell::new(false),
            last_refusal: Cell::new(None),
            in_pool: Cell::new(None),
            carried_stack: Cell::new(RecordId::NONE),
            in_workspace: Cell::new(false),
            skips_cupy_hook: Cell::new(false),
            context: Cell::new(0),
            handle_asked_about: Cell::new(0),
            new_segment: Cell::new(RecordId::NONE),
            launches: Cell::new(0),
            runs_backward_passes: Cell::new(false),
            has_open_pass: Cell::new(false),
            making: Cell::new(Making::NOTHING),
            node_table: Cell::new(0),
            node_key: Cell::new(0),
            is_forking: Cell::new(false),
            stack_bounds: Cell::new(None),
            last_frames: [const { Cell::new(0) }; _],
        }
    };
}

/// The offset from any thread's control block to its state, or 0 if that differs between threads.
#[unsafe(link_section = "hot_statics")]
static FIXED_OFFSET: AtomicUsize = AtomicUsize::new(0);
static WAS_LOOKED_UP: AtomicBool = AtomicBool::new(false);

/// Makes the first use of the library's thread-locals. Only the library's constructor may call this.
///
/// A preloaded library has them at a fixed offset, which spares each hook a call into the loader that is not safe in a
/// signal handler. The compiler's own way to fix the offset would keep the library from being loaded later.
pub fn settle(has_own_thread_locals: fn() -> bool) {
    // A library that is loaded later gets its thread-locals at their first use, and anywhere. Another library's
    // constructor may have been that use.
    let is_fixed = !WAS_LOOKED_UP.load(Relaxed) && has_own_thread_locals();
    // That first use also takes a lock which `dlopen` holds while it waits for the list of modules. Left for later, it
    // could happen during a visit of that list, and deadlock.
    let address = std::hint::black_box(looked_up());
    if is_fixed {
        FIXED_OFFSET.store(address.wrapping_sub(control_block()), Relaxed);
    }
}

#[inline(never)]
fn looked_up() -> usize {
    if !WAS_LOOKED_UP.load(Relaxed) {
        WAS_LOOKED_UP.store(true, Relaxed);
    }
    THREAD.with(|thread| std::ptr::from_ref(thread) as usize)
}

/// The calling thread's state.
#[inline(always)]
pub fn current() -> &'static Thread {
    let offset = FIXED_OFFSET.load(Relaxed);
    let address = if rarely(offset == 0) { looked_up() } else { control_block().wrapping_add(offset) };
    // SAFETY: the value lasts as long as its thread, and the reference cannot leave it, as `Thread` is not `Sync`.
    unsafe { &*(address as *const Thread) }
}

/// Sets a cell until dropped, which a C++ exception passing through also does.
pub struct Scoped<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Scoped<'a, T> {
    #[inline]
    pub fn set(cell: &'a Cell<T>, value: T) -> Self {
        Self(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Scoped<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}
