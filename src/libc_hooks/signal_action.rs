//! The C library's ways to set a signal's action. Each makes the program's own call unchanged, gives back what the
//! program had set before, and only then lets [`signals`] step in.

use gpuleak_capture::process::signals;
use gpuleak_capture::sys::bus_errors;
use gpuleak_capture::sys::lookup::Next;
use gpuleak_capture::sys::signal_action::{GLIBC_SIGACTION, Sigaction, plain_action};
use libc::sighandler_t;
use std::ffi::c_int;

type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

const SIG_HOLD: sighandler_t = 2;

static SIGACTION: Next = Next::new(c"sigaction");

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: that is its signature, and these are its arguments, which it has accepted if it succeeds.
    unsafe {
        let result = SIGACTION.get::<Sigaction>().map_or(-1, |real| real(signal, new, old));
        if result == 0 {
            if let Some(old) = old.as_mut() {
                signals::disguise(signal, old);
            }
            if !new.is_null() {
                signals::step_in(signal);
            }
        }
        result
    }
}

/// # Safety
/// As for `signal`.
unsafe fn set_by(real: &Next, signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: that is its signature, and the caller vouches for the arguments.
    let old = unsafe { real.get::<Signal>().map_or(libc::SIG_ERR, |real| real(signal, handler)) };
    // `sigset` can also block the signal.
    if signal == libc::SIGBUS && handler == SIG_HOLD {
        bus_errors::note_blocked();
    }
    let mut old = plain_action(old);
    signals::disguise(signal, &mut old);
    signals::step_in(signal);
    old.sa_sigaction
}

macro_rules! like_signal {
    ($($name:ident $real:ident $symbol:literal;)*) => {
        $(
            static $real: Next = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
                // SAFETY: these are its arguments.
                unsafe { set_by(&$real, signal, handler) }
            }
        )*

        pub fn look_up_real_functions() {
            for real in [&GLIBC_SIGACTION, &SIGACTION, $(&$real),*] {
                real.address();
            }
        }
    };
}

like_signal! {
    signal SIGNAL c"signal";
    // What `signal` compiles to in strict ISO C.
    __sysv_signal ISO_SIGNAL c"__sysv_signal";
    sysv_signal SYSV_SIGNAL c"sysv_signal";
    bsd_signal BSD_SIGNAL c"bsd_signal";
    sigset SIGSET c"sigset";
}
