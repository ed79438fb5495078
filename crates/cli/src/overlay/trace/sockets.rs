//! Sockets' addresses. A Unix socket's is a path, and a request to a web server marks the next new file as a download.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const PATH_BYTES: usize = 108;
pub const ADDRESS_BYTES: usize = 2 + PATH_BYTES;
/// How many bytes of a message are read to recognise an HTTP request.
pub const REQUEST_BYTES: usize = 8;

fn family_of(address: &[u8]) -> Option<(i32, &[u8])> {
    address.split_first_chunk().map(|(family, rest)| (u16::from_ne_bytes(*family).into(), rest))
}

/// The path in an address, if it has one.
pub fn path_in(address: &[u8]) -> Option<&Path> {
    let (_, rest) = family_of(address).filter(|&(family, _)| family == libc::AF_UNIX)?;
    rest.split(|&byte| byte == 0).next().filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path)))
}

/// The address of the socket at `place`. One that would be too long goes through a descriptor of this process.
pub fn address_of(place: &Path) -> io::Result<Vec<u8>> {
    let place: PathBuf = match place.parent().zip(place.file_name()) {
        Some((folder, last)) if place.as_os_str().len() >= PATH_BYTES => {
            Path::new(&format!("/proc/{}/fd/{}", std::process::id(), File::open(folder)?.into_raw_fd())).join(last)
        }
        _ => place.into(),
    };
    Ok([&(libc::AF_UNIX as u16).to_ne_bytes(), place.as_os_str().as_bytes(), &[0]].concat())
}

pub fn is_web_server(address: &[u8]) -> bool {
    let port = family_of(address).filter(|(family, _)| [libc::AF_INET, libc::AF_INET6].contains(family));
    port.and_then(|(_, rest)| rest.first_chunk()).is_some_and(|port| matches!(u16::from_be_bytes(*port), 80 | 443))
}

/// Whether a message is an HTTP request. That is the only sign of a proxy, or of a server on another port.
pub fn is_web_request(message: &[u8]) -> bool {
    message.starts_with(b"GET ") || message.starts_with(b"CONNECT ")
}
