//! `cargo install` installs only commands. So a release build of the command alone also builds the library, for the
//! command to carry.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

fn build_library() -> Result<PathBuf, Box<dyn Error>> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    for input in ["Cargo.lock", "Cargo.toml", "build.rs", "crates", "cshim", "src"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    // The Cargo that runs this script holds the lock on its own folders.
    let folder = Path::new(&env::var("OUT_DIR")?).join("library");
    let target = env::var("TARGET")?;
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--locked", "--package=gpuleak-preload", "--target", &target])
        .current_dir(workspace)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .status()?;
    if !status.success() {
        return Err("cannot build libgpuleak.so; Cargo's reason is above".into());
    }
    Ok(folder.join(target).join("release/libgpuleak.so"))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(carries_library)");
    if !gpuleak_selection::INCLUDES_LIBRARY && env::var("PROFILE")? == "release" {
        println!("cargo::rustc-env=CARRIED_LIBRARY={}", build_library()?.display());
        println!("cargo::rustc-cfg=carries_library");
    }
    Ok(())
}
