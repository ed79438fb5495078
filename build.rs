//! Link options that make `libgpuleak.so` its own reporter and keep it loaded.

fn main() {
    // `ld.so libgpuleak.so ARGS` starts here.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-e,gpuleak_reporter_entry");
    // Handlers and wrapped function pointers outlive any dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
