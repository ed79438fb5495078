//! What a hook needs of a call besides its declared arguments.

/// Where a C++ function puts a result that is a class. It comes before the other arguments.
pub type ResultAddress = usize;

/// What [`crate::jump_with_origin`] adds to a call.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Origin(f64);

impl Origin {
    /// For a call through a fetched pointer.
    pub const UNKNOWN: Self = Self(0.0);

    #[inline(always)]
    pub fn return_address(self) -> usize {
        self.0.to_bits() as usize
    }
}

/// Calls the function at `$target` for the caller at `$origin`. It is unsafe: the types must be that function's.
#[macro_export]
macro_rules! call_for {
    ($origin:expr, $target:expr, ($($argument:ident: $type:ty),*) -> $result:ty) => {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>($target)($($argument),*)
    };
}
