//! `gpuleak ls`.

/// To be written
#[derive(clap::Args)]
pub struct Ls {}

impl Ls {
    pub fn execute(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("`gpuleak ls` is not built yet")
    }
}
