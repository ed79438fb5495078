//! An argument of `gpuleak diff`: `SOURCE`, `SOURCE@MOMENT` or `@MOMENT`.

use anyhow::{Result, bail};
use gpuleak_cli::diff::Moment;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Operand {
    pub source: Option<PathBuf>,
    pub moment: Option<Moment>,
}

impl Operand {
    /// Splits an argument. Paths and marks may both contain `@`, so the source is the longest prefix that exists.
    pub fn parse(argument: &OsStr) -> Result<Self> {
        let bytes = argument.as_bytes();
        let path_to = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
        let mut signs = (0..bytes.len()).filter(|&index| bytes[index] == b'@');
        let split = signs.clone().rfind(|&index| path_to(index).exists()).or_else(|| signs.next());
        let Some(split) = split.filter(|_| !Path::new(argument).exists()) else {
            return Ok(Self { source: Some(argument.into()), moment: None });
        };
        let text = String::from_utf8_lossy(&bytes[split + 1..]).into_owned();
        if text.is_empty() {
            bail!("nothing follows the @ in {}. Add a mark's name, or a time such as 90s", argument.display());
        }
        let moment = Moment { time: humantime::parse_duration(&text).ok(), text };
        Ok(Self { source: (split > 0).then(|| path_to(split).into()), moment: Some(moment) })
    }
}
