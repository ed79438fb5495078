//! What the watched process tells the reporter.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Why the watched process started the reporter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It is ending.
    End,
    /// Someone sent the request signal.
    Request,
    /// The summary is out already, but the files need a correction.
    FilesOnly,
    /// Memory has grown while the program runs. The reporter prints nothing.
    LeakCheck,
    /// The last check found a leak. Warns if this one agrees.
    LeakWarning,
    /// It ran out of memory a moment ago, and is still running. Warns unless it has recovered.
    FirstError,
    /// `GPULEAK_INTERVAL` has passed.
    Interval,
    /// The copy in the shared folder is due.
    Copy,
    /// That copy may have been deleted.
    CopyIfMissing,
}

impl Occasion {
    /// Whether the reporter needs the program's stderr.
    pub fn may_print(self) -> bool {
        !matches!(self, Self::LeakCheck | Self::Copy | Self::CopyIfMissing)
    }

    /// The reporter's argument.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::End => c"end",
            Self::Request => c"request",
            Self::FilesOnly => c"files-only",
            Self::LeakCheck => c"leak-check",
            Self::LeakWarning => c"leak-warning",
            Self::FirstError => c"first-error",
            Self::Interval => c"interval",
            Self::Copy => c"copy",
            Self::CopyIfMissing => c"copy-if-missing",
        }
    }

    /// The reverse of [`Self::name`].
    pub fn named(name: &CStr) -> Option<Self> {
        [
            Self::End,
            Self::Request,
            Self::FilesOnly,
            Self::LeakCheck,
            Self::LeakWarning,
            Self::FirstError,
            Self::Interval,
            Self::Copy,
            Self::CopyIfMissing,
        ]
        .into_iter()
        .find(|occasion| occasion.name() == name)
    }
}

/// The settings that say what is printed and kept.
#[derive(Debug, Default)]
pub struct Delivery {
    /// The shared folder that copies and reports go to, if the recording itself lies elsewhere.
    pub published_in: Option<PathBuf>,
    /// Print nothing for a healthy run.
    pub is_quiet: bool,
    /// Keep no files of a healthy run.
    pub keeps_only_problems: bool,
    /// The file was deleted, so the recording comes on stdin.
    pub is_deleted: bool,
}

impl Delivery {
    /// These settings, changed for a recording whose file is gone.
    pub fn for_deleted_recording(&self) -> Self {
        Self { published_in: self.published_in.clone(), is_deleted: true, ..*self }
    }

    /// The reporter's argument: a digit for each switch, and then the folder.
    pub fn encode(&self) -> Vec<u8> {
        let switches = [self.is_quiet, self.keeps_only_problems, self.is_deleted].map(|is_on| b'0' + u8::from(is_on));
        [&switches[..], self.published_in.as_ref().map_or(&[][..], |folder| folder.as_os_str().as_bytes())].concat()
    }

    /// The reverse of [`Self::encode`].
    pub fn decode(argument: &[u8]) -> Self {
        let [quiet, keep, deleted, folder @ ..] = argument else { return Self::default() };
        Self {
            published_in: (!folder.is_empty()).then(|| OsStr::from_bytes(folder).into()),
            is_quiet: *quiet == b'1',
            keeps_only_problems: *keep == b'1',
            is_deleted: *deleted == b'1',
        }
    }
}
