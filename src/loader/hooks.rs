//! Turns one row of a table into an exported symbol and the wrappers that `dlsym` and `cuGetProcAddress` hand out.

use super::entry::{Entry, Provider};
use crate::thread::{self, Scoped};

/// A call on its way to the real function.
pub struct Call<F> {
    pub entry: &'static Entry,
    /// The entry has it too, but here the compiler knows it.
    pub provider: Provider,
    /// The real function's address.
    pub target: usize,
    /// The return address, or 0 for a call through a fetched pointer.
    pub caller: usize,
    pub real: F,
}

impl<R, F: FnOnce() -> R> Call<F> {
    /// Makes the real call. Never do so inside `catch_unwind`: a C++ exception would abort there.
    #[inline(always)]
    pub fn forward(self) -> R {
        let _in_driver = (self.provider == Provider::Driver).then(|| Scoped::set(&thread::current().in_driver, true));
        (self.real)()
    }
}

/// A pointer argument. Only a hook's caller can make one.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T: Copy + Default> Out<T> {
    /// The value pointed at. Use it only after a real call whose result shows that it accepted the pointer.
    pub fn get(self) -> T {
        // SAFETY: the real function has just used the same pointer.
        if self.0.is_null() { T::default() } else { unsafe { self.0.read_unaligned() } }
    }

    /// Replaces what a real call that succeeded has stored.
    pub fn set(self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the real function has just written there.
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

/// Declares `pub static $table: &[&Entry]` and a hook for each row:
///
/// `name ["symbol"] (argument: Type, ...) [since VERSION] => |call| expression;`
///
/// The expression must forward `call` and give its result. No argument may be a float. A row's functions share a section,
/// and so mostly a page.
macro_rules! hooks {
    (
        $(#[$doc:meta])*
        pub static $table:ident: $provider:ident -> $result:ty;
        $($name:ident $($symbol:literal)? ($($argument:ident: $type:ty),*) $(since $since:literal)? => |$call:ident| $body:expr;)*
    ) => {
        $(#[$doc])*
        #[allow(dead_code)]
        pub static $table: &[&$crate::loader::entry::Entry] = &[$(&$name::ENTRY),*];
        $(
            #[allow(non_snake_case, clippy::too_many_arguments, clippy::wildcard_imports, unused_imports)]
            mod $name {
                use super::*;
                use $crate::loader::entry::{Entry, Provider, Wrapper};

                pub static ENTRY: Entry = Entry::new(
                    concat!(hooks!(@symbol $name $($symbol)?), "\0"),
                    Provider::$provider,
                    0 $(+ $since)?,
                    [Wrapper(fetched::<0> as _), Wrapper(fetched::<1> as _), Wrapper(fetched::<2> as _), Wrapper(fetched::<3> as _)],
                );

                #[inline(always)]
                fn hook(target: usize, caller: usize, $($argument: $type),*) -> $result {
                    // SAFETY: `target` was found under this row's name, and the row gives that name's signature.
                    let real = move || unsafe {
                        std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>(target)($($argument),*)
                    };
                    let $call = $crate::loader::Call { entry: &ENTRY, provider: Provider::$provider, target, caller, real };
                    if $call.provider == Provider::Driver && gpuleak_linux::hint::rarely($crate::thread::current().in_driver.get()) {
                        return $call.forward();
                    }
                    $body
                }

                #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
                extern "C-unwind" fn fetched<const SLOT: usize>($($argument: $type),*) -> $result {
                    hook(ENTRY.target_in(SLOT), 0, $($argument),*)
                }

                #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
                extern "C-unwind" fn linked($($argument: $type,)* caller: f64) -> $result {
                    let caller = caller.to_bits() as usize;
                    match ENTRY.target_for(caller) {
                        Some(target) => hook(target, caller, $($argument),*),
                        None => ENTRY.provider.result_without_library() as $result,
                    }
                }

                /// Passes the return address in a float register, which leaves every real argument where it is.
                #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
                #[unsafe(naked)]
                #[unsafe(export_name = hooks!(@symbol $name $($symbol)?))]
                extern "C" fn exported() {
                    std::arch::naked_asm!(".cfi_startproc", "movq xmm0, [rsp]", "jmp {}", ".cfi_endproc", sym linked)
                }
            }
        )*
    };
    (@symbol $name:ident) => { stringify!($name) };
    (@symbol $name:ident $symbol:literal) => { $symbol };
}
