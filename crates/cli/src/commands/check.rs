//! `gpuleak check`.

/// To be written
#[derive(clap::Args)]
pub struct Check {}

impl Check {
    pub fn execute(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("`gpuleak check` is not built yet")
    }
}
