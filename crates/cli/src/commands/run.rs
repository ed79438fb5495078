//! `gpuleak run`.

use anyhow::{Context, Result, anyhow};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::SystemTime;

/// Run a command with the library preloaded
#[derive(clap::Args)]
pub struct Run {
    /// Count this installed package or folder as your own code, so that its lines can be blamed
    #[arg(long, value_name = "PACKAGE or FOLDER", value_delimiter = ',')]
    own: Vec<String>,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// `LD_PRELOAD` with the library added. It goes last, because AddressSanitizer insists on being first.
fn preload() -> Result<OsString> {
    let library = crate::library::path()?;
    let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = others
        .as_bytes()
        .split(crate::library::is_separator)
        .filter(|path| !path.is_empty() && !path.ends_with(b"libgpuleak.so"));
    let all: Vec<_> = others.chain([library.as_os_str().as_bytes()]).collect();
    Ok(std::ffi::OsStr::from_bytes(&all.join(&b':')).into())
}

/// The command that runs a program under the library.
pub fn watched(words: &[OsString]) -> Result<Command> {
    let (program, arguments) = words.split_first().context("no command to run")?;
    let mut command = Command::new(program);
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    command.args(arguments).env("LD_PRELOAD", preload()?);
    // Absolute, so that children that start elsewhere record in the same place.
    command.env("GPULEAK_DIR", std::path::absolute(crate::recordings::default_folder())?);
    command.env("GPULEAK_RUN", format!("run-{started}-{}", std::process::id()));
    crate::inherited::pass_on(&mut command);
    Ok(command)
}

pub fn cannot_run(command: &Command, error: &std::io::Error) -> anyhow::Error {
    anyhow!("cannot run {}: {error}. Check the name and PATH", command.get_program().display())
}

impl Run {
    /// Becomes the command, so that its process id, signals and exit status are its own.
    pub fn execute(self) -> Result<ExitCode> {
        let mut command = watched(&self.command)?;
        if !self.own.is_empty() {
            command.env("GPULEAK_OWN", self.own.join(","));
        }
        let error = command.exec();
        Err(cannot_run(&command, &error))
    }
}
