//! Noting that the program replaces itself, which would otherwise look like `kill -9`.
//!
//! No report is made: the call may fail, and a search of `PATH` fails many times. glibc's functions call one another
//! directly, so each needs a hook. All of this may run in a signal handler or a `vfork` child.

use gpuleak_capture::process::{background, truncation};
use gpuleak_capture::recorder;
use gpuleak_capture::sys::lookup::Next;
use std::ffi::{c_char, c_int};

type Text = *const c_char;
type List = *const Text;

fn noted(exec: impl FnOnce() -> c_int) -> c_int {
    let Some(recorder) = recorder::for_signal_handler() else { return exec() };
    background::call_off();
    // Programs often block every signal here, so a file that was cut short must be let go of first.
    truncation::has_lost(recorder);
    let failure = recorder.writer.during_exec(exec);
    background::resume();
    failure
}

macro_rules! exec_hooks {
    ($($name:ident $real:ident $symbol:literal ($($argument:ident: $type:ty),*);)*) => {
        pub fn look_up_real_functions() {
            $($real.address();)*
        }
        $(
            static $real: Next = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                // SAFETY: that is its signature, and these are its arguments.
                unsafe {
                    $real.get::<unsafe extern "C" fn($($type),*) -> c_int>().map_or(-1, |real| noted(|| real($($argument),*)))
                }
            }
        )*
    };
}

exec_hooks! {
    execv EXECV c"execv" (path: Text, arguments: List);
    execvp EXECVP c"execvp" (name: Text, arguments: List);
    execve EXECVE c"execve" (path: Text, arguments: List, environment: List);
    execvpe EXECVPE c"execvpe" (name: Text, arguments: List, environment: List);
    fexecve FEXECVE c"fexecve" (fd: c_int, arguments: List, environment: List);
}

/// Exports a variadic function of `cshim/exec.c`. Rust cannot define one, and a `cdylib` exports no symbol of C's.
macro_rules! variadic {
    ($name:ident => $in_c:ident) => {
        unsafe extern "C" {
            fn $in_c(path: Text, first: Text, ...) -> c_int;
        }

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            gpuleak_capture::jump_to!($in_c)
        }
    };
}

variadic!(execl => gpuleak_execl);
variadic!(execlp => gpuleak_execlp);
variadic!(execle => gpuleak_execle);
