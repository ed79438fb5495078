//! What becomes of one system call.

use super::calls::{self, Effect, Follow, Operand};
use super::sockets;
use crate::overlay::files::{Files, Found};
use crate::ptrace::{Registers, Tracee};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub enum Answer {
    /// The kernel runs the call unchanged.
    Pass,
    /// The call is skipped, and returns this result.
    Return(i64),
    /// The kernel runs the call with these arguments replaced, each given by its position.
    Replace(Vec<(usize, Argument)>),
    /// The kernel runs the call, and the folder listing that it returns is then corrected.
    List,
}

pub enum Argument {
    Number(u64),
    /// A pointer to these bytes.
    Bytes(Vec<u8>),
}

pub struct Call<'a> {
    pub files: &'a mut Files,
    pub tracee: Tracee,
    pub registers: Registers,
    /// Whether the thread has asked a web server for something since it last created a file.
    pub has_requested: &'a mut bool,
}

/// An operand, and where it leads.
struct Named {
    operand: Operand,
    found: Found,
    ends_in_slash: bool,
}

impl Named {
    /// The arguments that take the call to `place`.
    fn sent_to(&self, place: &Path) -> Vec<(usize, Argument)> {
        let is_the_same = !self.found.is_moved && self.found.place.as_deref() == Some(place);
        let path = [place.as_os_str().as_bytes(), if self.ends_in_slash { b"/\0" } else { b"\0" }].concat();
        self.operand
            .path
            .filter(|_| !is_the_same)
            .map(|position| (position, Argument::Bytes(path)))
            .into_iter()
            .collect()
    }
}

fn refusal(code: i32) -> io::Error {
    io::Error::from_raw_os_error(code)
}

pub fn result_of(error: &io::Error) -> i64 {
    -i64::from(error.raw_os_error().unwrap_or(libc::EIO))
}

impl Call<'_> {
    fn flags(&self, position: Option<usize>) -> Option<i32> {
        position.map(|position| self.registers.argument(position) as i32)
    }

    fn resolve(&self, descriptor: i32, path: &Path, follows_last: bool) -> io::Result<Found> {
        self.files.resolve(self.tracee.0, || self.tracee.place_of(descriptor), path, follows_last)
    }

    /// `None` for a call on an open file, which has no path or an empty one.
    fn find(&self, operand: Operand) -> io::Result<Option<Named>> {
        let address = operand.path.map(|position| self.registers.argument(position)).filter(|&address| address != 0);
        let path = address.map_or(Ok(PathBuf::new()), |address| self.tracee.path_at(address))?;
        let Some(&last) = path.as_os_str().as_bytes().last() else { return Ok(None) };
        let has = |position, flag| self.registers.argument(position) as i32 & flag != 0;
        let follows_last = match operand.follow {
            Follow::Yes => true,
            Follow::No => false,
            Follow::Unless(position, flag) => !has(position, flag) || last == b'/',
            Follow::If(position, flag) => has(position, flag),
        };
        let found = self.resolve(self.flags(operand.descriptor).unwrap_or(libc::AT_FDCWD), &path, follows_last)?;
        Ok(Some(Named { operand, found, ends_in_slash: last == b'/' }))
    }

    fn named(&self, operand: Operand) -> io::Result<Named> {
        self.find(operand)?.ok_or(refusal(libc::ENOENT))
    }

    fn read(&self, operand: Operand) -> io::Result<Answer> {
        let Some(named) = self.find(operand)? else { return Ok(Answer::Pass) };
        Ok(Answer::Replace(named.sent_to(named.found.existing()?.0)))
    }

    fn open(&mut self, mut operand: Operand, flags: i32) -> io::Result<Answer> {
        let has = |flag| flags & flag == flag && flags & libc::O_PATH == 0;
        let is_exclusive = has(libc::O_CREAT | libc::O_EXCL);
        if is_exclusive {
            operand.follow = Follow::No;
        }
        let named = self.named(operand)?;
        let place = match &named.found {
            found if has(libc::O_TMPFILE) => self.files.folder_for_unnamed(found)?,
            found if is_exclusive || has(libc::O_CREAT) && found.metadata.is_none() => {
                if std::mem::take(self.has_requested) {
                    self.files.note_download(found);
                }
                self.files.create(found)?
            }
            found if has(libc::O_WRONLY) || has(libc::O_RDWR) || has(libc::O_TRUNC) => {
                self.files.write(found, !has(libc::O_TRUNC))?
            }
            found => found.existing()?.0.into(),
        };
        Ok(Answer::Replace(named.sent_to(&place)))
    }

    /// The arguments for a change to a file. `None` if the change must not reach it, and is left out.
    fn changed(&mut self, operand: Operand) -> io::Result<Option<Vec<(usize, Argument)>>> {
        let Some(named) = self.find(operand)? else {
            let link = self.tracee.link_to(self.flags(operand.descriptor).ok_or(refusal(libc::ENOENT))?);
            let found = self.resolve(libc::AT_FDCWD, &link, true)?;
            return Ok((!self.files.is_users(&found)).then(Vec::new));
        };
        Ok(self.files.change(&named.found)?.map(|place| named.sent_to(&place)))
    }

    fn created(&mut self, operand: Operand) -> io::Result<Vec<(usize, Argument)>> {
        let named = self.named(operand)?;
        Ok(named.sent_to(&self.files.create(&named.found)?))
    }

    fn remove(&mut self, operand: Operand, is_folder: bool) -> io::Result<Answer> {
        self.files.remove(&self.named(operand)?.found, is_folder).map(|()| Answer::Return(0))
    }

    fn rename(&mut self, from: Operand, to: Operand, flags: u32) -> io::Result<Answer> {
        // Refuse `RENAME_EXCHANGE` and other flags, as many real file systems do too.
        if flags & !libc::RENAME_NOREPLACE != 0 {
            return Err(refusal(libc::EINVAL));
        }
        self.files.rename(&self.named(from)?.found, &self.named(to)?.found, flags == 0).map(|()| Answer::Return(0))
    }

    fn working_folder(&self) -> io::Result<Answer> {
        let place = self.tracee.place_of(libc::AT_FDCWD)?;
        let name = self.files.name_of(&place);
        if name == place || place.symlink_metadata().is_err() {
            return Ok(Answer::Pass);
        }
        let name = [name.as_os_str().as_bytes(), b"\0"].concat();
        if name.len() as u64 > self.registers.argument(1) {
            return Err(refusal(libc::ERANGE));
        }
        self.tracee.write(self.registers.argument(0), &name).map(|()| Answer::Return(name.len() as i64))
    }

    /// For a call whose argument at `position` is an address, and the next one its length.
    fn socket(&mut self, position: usize, binds: bool) -> io::Result<Answer> {
        let [address, bytes] = [position, position + 1].map(|position| self.registers.argument(position));
        let bytes = if address == 0 { 0 } else { (bytes as u32 as usize).min(sockets::ADDRESS_BYTES) };
        let address = self.tracee.read(address, bytes)?;
        *self.has_requested |= !binds && sockets::is_web_server(&address);
        let Some(path) = sockets::path_in(&address) else { return Ok(Answer::Pass) };
        let found = self.resolve(libc::AT_FDCWD, path, !binds)?;
        let place = match binds {
            true if found.metadata.is_some() => return Err(refusal(libc::EADDRINUSE)),
            true => self.files.create(&found)?,
            false if found.is_moved => found.existing()?.0.into(),
            false => return Ok(Answer::Pass),
        };
        let address = sockets::address_of(&place)?;
        let bytes = Argument::Number(address.len() as u64);
        Ok(Answer::Replace(vec![(position, Argument::Bytes(address)), (position + 1, bytes)]))
    }

    fn send(&mut self) -> io::Result<Answer> {
        let bytes = (self.registers.argument(2) as usize).min(sockets::REQUEST_BYTES);
        *self.has_requested |= sockets::is_web_request(&self.tracee.read(self.registers.argument(1), bytes)?);
        self.socket(4, false)
    }

    fn try_answer(&mut self, effect: Effect) -> io::Result<Answer> {
        match effect {
            Effect::Reads(operand) => self.read(operand),
            Effect::Opens(operand, flags) => {
                self.open(operand, self.flags(flags).unwrap_or(libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC))
            }
            Effect::Creates(operand) => self.created(operand).map(Answer::Replace),
            Effect::Truncates(operand) => {
                let named = self.named(operand)?;
                Ok(Answer::Replace(named.sent_to(&self.files.write(&named.found, self.registers.argument(1) > 0)?)))
            }
            Effect::Changes(operand) => Ok(self.changed(operand)?.map_or(Answer::Return(0), Answer::Replace)),
            Effect::Links(from, to) => {
                let from = self.changed(from)?.ok_or(refusal(libc::EPERM))?;
                Ok(Answer::Replace(from.into_iter().chain(self.created(to)?).collect()))
            }
            Effect::Unlinks(operand, flags) => self.remove(operand, self.flags(flags) == Some(libc::AT_REMOVEDIR)),
            #[cfg(target_arch = "x86_64")]
            Effect::RemovesFolder(operand) => self.remove(operand, true),
            Effect::Renames(from, to, flags) => self.rename(from, to, self.flags(flags).unwrap_or(0) as u32),
            Effect::Lists => Ok(Answer::List),
            Effect::GivesWorkingFolder => self.working_folder(),
            Effect::Binds => self.socket(1, true),
            Effect::Connects => self.socket(1, false),
            Effect::Sends => self.send(),
            Effect::Missing => Err(refusal(libc::ENOSYS)),
            Effect::ChangesMounts => {
                crate::warn(
                    "the program may not change its mounts. If it starts a container, run gpuleak fit inside that",
                );
                Err(refusal(libc::EPERM))
            }
        }
    }

    /// Decides what becomes of the call. One that cannot be understood fails, and never reaches the kernel.
    pub fn answer(&mut self) -> Answer {
        match calls::effect_of(self.registers.number()).map(|effect| self.try_answer(effect)) {
            Some(Ok(Answer::Replace(arguments))) if arguments.is_empty() => Answer::Pass,
            Some(Ok(answer)) => answer,
            Some(Err(error)) => Answer::Return(result_of(&error)),
            // The program's own seccomp filter asked for a tracer, so fail the call as it would without one.
            None => Answer::Return(-i64::from(libc::ENOSYS)),
        }
    }
}
