//! `gpuleak ps`.

/// To be written
#[derive(clap::Args)]
pub struct Ps {}

impl Ps {
    pub fn execute(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("`gpuleak ps` is not built yet")
    }
}
