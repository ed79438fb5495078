//! Turns one row of a table into an exported symbol and, where the program can fetch it, wrappers to hand out.

/// Declares a hook for each row:
///
/// `name ["symbol"] (argument: Type, ...) [since VERSION] => |call| expression;`
///
/// The expression must forward `call` and give its result. No argument may be a float. A function that returns a
/// class has a `ResultAddress` as its first. The rows follow one of:
///
/// - `pub static TABLE: Provider -> Result;` for functions that `dlsym` and `cuGetProcAddress` hand out too.
/// - `linked;` for a framework's functions, which are only linked to. A symbol that a macro makes is `name(SYMBOL) as`.
/// - `linked if has_known_abi;` for those whose arguments depend on the release. Given the real function's address, that
///   says whether the row is right for it. Any other release's is jumped to, with its arguments untouched.
macro_rules! hooks {
    (
        $(#[$doc:meta])*
        pub static $table:ident: $provider:ident -> $result:ty;
        $($name:ident $arguments:tt $(since $since:literal)? => |$call:ident| $body:expr;)*
    ) => {
        $(#[$doc])*
        pub static $table: &[&gpuleak_capture::hook::Entry] = &[$(&$name::ENTRY),*];
        $(hooks!(@row $name [stringify!($name)] $provider [$result] [0 $(+ $since)?] [0 1 2 3] [] $arguments $call [$body]);)*
    };
    (linked; $($name:ident $($symbol:literal)? ($($argument:ident: $type:ty),*) => |$call:ident| $body:expr;)*) => {
        $(hooks!(
            @row $name [hooks!(@symbol $name $($symbol)?)] Framework [usize] [0] [] [] ($($argument: $type),*) $call [$body]
        );)*
    };
    (linked; $($name:ident ($symbol:expr) as $arguments:tt => |$call:ident| $body:expr;)*) => {
        $(hooks!(@row $name [$symbol] Framework [usize] [0] [] [] $arguments $call [$body]);)*
    };
    (linked if $guard:ident; $($name:ident $arguments:tt => |$call:ident| $body:expr;)*) => {
        $(hooks!(@row $name [stringify!($name)] Framework [usize] [0] [0 1 2 3] [$guard] $arguments $call [$body]);)*
    };
    // A row's functions share a section, and so mostly a page.
    (
        @row $name:ident [$symbol:expr] $provider:ident [$result:ty] [$since:expr] [$($slot:literal)*] $guard:tt
        ($($argument:ident: $type:ty),*) $call:ident [$body:expr]
    ) => {
        #[allow(non_snake_case, clippy::too_many_arguments, clippy::wildcard_imports, unused_imports)]
        mod $name {
            use super::*;
            use gpuleak_capture::arch::Origin;
            use gpuleak_capture::hook::{Call, Entry, Provider, Wrapper};
            use gpuleak_capture::sys::thread;

            pub static ENTRY: Entry =
                Entry::new(concat!($symbol, "\0"), Provider::$provider, $since, &[$(Wrapper(fetched::<$slot> as _)),*]);

            #[inline(always)]
            fn hook(target: usize, origin: Origin, $($argument: $type),*) -> $result {
                // SAFETY: `target` was found under this row's name, and the row gives that name's signature.
                let real = move || unsafe { gpuleak_capture::call_for!(origin, target, ($($argument: $type),*) -> $result) };
                let caller = origin.return_address();
                let driver_thread = (Provider::$provider == Provider::Driver).then(thread::current);
                let $call = Call { entry: &ENTRY, driver_thread, target, caller, real };
                if gpuleak_linux::hint::rarely(driver_thread.is_some_and(|thread| thread.in_driver.get())) {
                    return $call.forward();
                }
                $body
            }

            hooks!(@fetched [$($slot)*] $name [$result] ($($argument: $type),*));
            hooks!(@exported $guard $name [$symbol] [$result] ($($argument: $type),*));
        }
    };
    (@fetched [] $($unused:tt)*) => {};
    (@fetched $slots:tt $name:ident [$result:ty] ($($argument:ident: $type:ty),*)) => {
        #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
        extern "C-unwind" fn fetched<const SLOT: usize>($($argument: $type),*) -> $result {
            hook(ENTRY.target_in(SLOT), Origin::UNKNOWN, $($argument),*)
        }
    };
    (@exported [] $name:ident [$symbol:expr] [$result:ty] ($($argument:ident: $type:ty),*)) => {
        #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
        extern "C-unwind" fn linked($($argument: $type,)* origin: Origin) -> $result {
            match ENTRY.target_for(origin.return_address()) {
                Some(target) => hook(target, origin, $($argument),*),
                None => ENTRY.provider.result_without_library() as $result,
            }
        }

        #[unsafe(link_section = concat!(".text.hook.", stringify!($name)))]
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        extern "C" fn exported() {
            gpuleak_capture::jump_with_origin!(linked)
        }
    };
    (@exported [$guard:ident] $name:ident [$symbol:expr] $($unused:tt)*) => {
        extern "C" fn route(_: usize, _: usize, _: usize, caller: usize) -> usize {
            extern "C" fn without_library() -> usize {
                0
            }
            match ENTRY.target_for(caller) {
                Some(target) if $guard(target) => ENTRY.wrap(target),
                target => target.unwrap_or(without_library as *const () as usize),
            }
        }

        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        extern "C" fn exported() {
            gpuleak_capture::jump_by!(route)
        }
    };
    (@symbol $name:ident) => { stringify!($name) };
    (@symbol $name:ident $symbol:literal) => { $symbol };
}
