//! `gpuleak export`.

/// To be written
#[derive(clap::Args)]
pub struct Export {}

impl Export {
    pub fn execute(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("`gpuleak export` is not built yet")
    }
}
