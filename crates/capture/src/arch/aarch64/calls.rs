//! What a hook needs of a call besides its declared arguments.

/// Where a C++ function puts a result that is a class. That takes no argument here: it is in `x8`, and [`Origin`] has it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ResultAddress([usize; 0]);

/// What [`crate::jump_with_origin`] adds to a call. A pair of floats travels in `d0` and `d1`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Origin {
    return_address: f64,
    result_address: f64,
}

impl Origin {
    /// For a call through a fetched pointer. None of those returns a class.
    pub const UNKNOWN: Self = Self { return_address: 0.0, result_address: 0.0 };

    #[inline(always)]
    pub fn return_address(self) -> usize {
        self.return_address.to_bits() as usize
    }
}

/// Takes an [`Origin`] and a function's address as floats, puts `x8` back, and jumps to that function.
///
/// # Safety
/// Only for [`crate::call_for`].
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn jump_for_origin() {
    std::arch::naked_asm!(".cfi_startproc", "fmov x8, d1", "fmov x16, d2", "br x16", ".cfi_endproc")
}

/// Calls the function at `$target` for the caller at `$origin`. It is unsafe: the types must be that function's.
#[macro_export]
macro_rules! call_for {
    ($origin:expr, $target:expr, ($($argument:ident: $type:ty),*) -> $result:ty) => {
        std::mem::transmute::<*const (), unsafe extern "C-unwind" fn($($type,)* $crate::arch::Origin, f64) -> $result>(
            $crate::arch::jump_for_origin as *const (),
        )($($argument,)* $origin, f64::from_bits($target as u64))
    };
}
