//! `gpuleak diff`.

/// To be written
#[derive(clap::Args)]
pub struct Diff {}

impl Diff {
    pub fn execute(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("`gpuleak diff` is not built yet")
    }
}
