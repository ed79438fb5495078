//! Compiles `cshim/`, and sets the link options that make `libgpuleak.so` its own reporter and keep it loaded.

fn main() {
    cc::Build::new().file("cshim/exec.c").std("gnu11").compile("cshim");
    println!("cargo::rerun-if-changed=cshim");
    // `ld.so libgpuleak.so ARGS` starts here.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-e,gpuleak_reporter_entry");
    // Handlers and wrapped function pointers outlive any dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
