//! Why a file could not be read at all.

use std::{fmt, io};

/// A file that holds nothing readable. Lesser damage is in [`super::Recording::damage`].
#[derive(Debug)]
pub enum Error {
    /// The system refused.
    Io(io::Error),
    /// It is a device, a pipe or a folder.
    NotAFile,
    /// It does not start as a recording does.
    NotARecording,
    /// It ends before the first record.
    CutShort,
    /// A later release wrote it, in this format version.
    Newer(u64),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                write!(f, "{error}. A recording is private to its owner: read it as that user, or ask for a copy")
            }
            Self::Io(error) => write!(f, "{error}. Check the path"),
            Self::NotAFile => write!(f, "it is not a regular file. Name a .gpuleak file or the folder that holds it"),
            Self::NotARecording => write!(f, "it is not a gpuleak recording. Name the file that ends in .gpuleak"),
            Self::CutShort => write!(f, "it is empty or cut short. If it is a copy, copy it again"),
            Self::Newer(version) => {
                write!(f, "it has format version {version}, which this release does not know. Upgrade gpuleak")
            }
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
