//! The part of PJRT's C ABI that the adapter uses. It is a table of functions that each take a structure of words,
//! starting with its size and an extension. Within major version 0, entries and fields are only appended.

use std::ptr::NonNull;

/// Positions in the table, in words.
pub mod slot {
    pub const VERSION: usize = 4;
    pub const ERROR_DESTROY: usize = 5;
    pub const ERROR_MESSAGE: usize = 6;
    pub const ERROR_CODE: usize = 7;
    pub const EVENT_DESTROY: usize = 10;
    pub const EVENT_IS_READY: usize = 11;
    pub const EVENT_ERROR: usize = 12;
    pub const EVENT_AWAIT: usize = 13;
    pub const EVENT_ON_READY: usize = 14;
    pub const CLIENT_CREATE: usize = 15;
    pub const COMPILE: usize = 25;
    pub const BUFFER_FROM_HOST: usize = 27;
    pub const LOCAL_HARDWARE_ID: usize = 36;
    pub const MEMORY_KIND: usize = 41;
    pub const EXECUTABLE_DESTROY: usize = 45;
    pub const NUM_OUTPUTS: usize = 49;
    pub const LOADED_EXECUTABLE_DESTROY: usize = 55;
    pub const GET_EXECUTABLE: usize = 56;
    pub const EXECUTE: usize = 60;
    pub const DESERIALIZE_AND_LOAD: usize = 61;
    pub const BUFFER_DESTROY: usize = 63;
    pub const ON_DEVICE_SIZE: usize = 69;
    pub const BUFFER_DEVICE: usize = 70;
    pub const BUFFER_MEMORY: usize = 71;
    pub const BUFFER_DELETE: usize = 72;
    pub const IS_DELETED: usize = 73;
    pub const COPY_TO_DEVICE: usize = 74;
    pub const COPY_TO_HOST: usize = 75;
    pub const READY_EVENT: usize = 77;
    pub const COPY_TO_MEMORY: usize = 97;
    pub const MEMORY_STATS: usize = 101;
    pub const RETRIEVE_BUFFER: usize = 109;
    pub const UNINITIALIZED_BUFFER: usize = 117;
    pub const DONATE_WITH_DEPENDENCY: usize = 130;
    pub const BITCAST: usize = 136;
}

/// The field that holds the object a call is about.
pub const SUBJECT: usize = 2;
/// The table was not checked against earlier minor versions.
const OLDEST_MINOR_VERSION: usize = 40;

/// A `PJRT_Error *`; 0 is success.
pub type Error = usize;
pub type Function = extern "C-unwind" fn(Arguments) -> Error;

/// What an error says.
pub struct Failure {
    pub message: String,
    pub is_resource_exhausted: bool,
}

/// A compiled computation.
#[derive(Clone, Copy, Default)]
pub struct Program {
    pub outputs: usize,
    /// What it takes from each device's pool, in one piece, while it runs.
    pub temporary_bytes: Option<u64>,
}

/// A call's structure. Only a caller of the table can make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Arguments(NonNull<usize>);

impl Arguments {
    /// A field, or 0 if the caller's version of the structure lacks it.
    pub fn get(self, field: usize) -> usize {
        // SAFETY: the structure starts with its own size.
        unsafe { if (field + 1) * 8 <= self.0.read() { self.0.add(field).read() } else { 0 } }
    }

    /// Has two fields, from `first` on, hold other values for the length of `call`.
    pub fn with_fields(self, first: usize, values: [usize; 2], call: impl FnOnce() -> Error) -> Error {
        // SAFETY: the structure starts with its own size, and is the callee's to write to until the call returns.
        unsafe {
            if (first + values.len()) * 8 > self.0.read() {
                return call();
            }
            let fields = self.0.add(first).cast::<[usize; 2]>();
            let before = fields.replace(values);
            let error = call();
            fields.write(before);
            error
        }
    }
}

/// The plug-in's own table.
pub struct Table(pub &'static [usize]);

impl Table {
    /// # Safety
    /// `table` must be what a plug-in's `GetPjrtApi` returned.
    pub unsafe fn checked(table: *const usize) -> Option<Self> {
        // SAFETY: the table is static, and starts with its own size.
        let words = unsafe { std::slice::from_raw_parts(table, table.as_ref()? / 8) };
        let (major, minor) = words.get(slot::VERSION).map(|version| (*version as u32, version >> 32))?;
        (major == 0 && minor >= OLDEST_MINOR_VERSION && words.len() > slot::READY_EVENT).then_some(Self(words))
    }

    pub fn call(&self, slot: usize, arguments: Arguments) -> Error {
        // SAFETY: every entry has this signature, or returns nothing.
        unsafe { std::mem::transmute::<usize, Option<Function>>(self.0[slot]) }
            .map_or(0, |function| function(arguments))
    }

    /// Makes a call whose structure is a subject and then `answer_bytes` of answer.
    fn call_about(&self, slot: usize, subject: usize, answer_bytes: usize) -> (Error, [usize; 2]) {
        let mut fields = [(SUBJECT + 1) * 8 + answer_bytes, 0, subject, 0, 0];
        let error = self.call(slot, Arguments(NonNull::from(&mut fields).cast()));
        (error, [fields[3], fields[4]])
    }

    fn ask(&self, slot: usize, subject: usize, answer_bytes: usize) -> Option<[usize; 2]> {
        let (error, answer) = (subject != 0).then(|| self.call_about(slot, subject, answer_bytes))?;
        if error != 0 {
            self.call_about(slot::ERROR_DESTROY, error, 0);
        }
        (error == 0).then_some(answer)
    }

    fn ask_word(&self, slot: usize, subject: usize) -> Option<usize> {
        Some(self.ask(slot, subject, 8)?[0])
    }

    /// # Safety
    /// `answer` must be the pointer and length of text that is still alive.
    unsafe fn text<'a>([text, length]: [usize; 2]) -> &'a [u8] {
        // SAFETY: as the caller promises.
        if text == 0 { &[] } else { unsafe { std::slice::from_raw_parts(text as *const u8, length) } }
    }

    pub fn failure(&self, error: Error) -> Failure {
        const RESOURCE_EXHAUSTED: u32 = 8;
        // SAFETY: the text lives as long as the error.
        let message = unsafe { Self::text(self.call_about(slot::ERROR_MESSAGE, error, 16).1) };
        let code = self.ask(slot::ERROR_CODE, error, 4).map(|[code, _]| code as u32);
        Failure {
            message: String::from_utf8_lossy(message).into_owned(),
            is_resource_exhausted: code == Some(RESOURCE_EXHAUSTED),
        }
    }

    /// The error that a buffer already holds in place of data. Never waits.
    pub fn failure_of(&self, buffer: usize) -> Option<Failure> {
        let event = self.ask_word(slot::READY_EVENT, buffer)?;
        let is_ready = self.ask(slot::EVENT_IS_READY, event, 1).is_some_and(|[ready, _]| ready as u8 != 0);
        let error = is_ready.then(|| self.call_about(slot::EVENT_ERROR, event, 0).0).filter(|&error| error != 0);
        let failure = error.map(|error| self.failure(error));
        error.map(|error| self.call_about(slot::ERROR_DESTROY, error, 0));
        self.ask(slot::EVENT_DESTROY, event, 0);
        failure
    }

    pub fn size_bytes(&self, buffer: usize) -> Option<u64> {
        Some(self.ask_word(slot::ON_DEVICE_SIZE, buffer)? as u64)
    }

    pub fn is_deleted(&self, buffer: usize) -> bool {
        self.ask(slot::IS_DELETED, buffer, 1).is_some_and(|[deleted, _]| deleted as u8 != 0)
    }

    /// The ordinal of the GPU that a buffer is on, unless it is in host memory.
    pub fn device_of(&self, buffer: usize) -> Option<u8> {
        let kind =
            self.ask_word(slot::BUFFER_MEMORY, buffer).and_then(|memory| self.ask(slot::MEMORY_KIND, memory, 16));
        // SAFETY: the text lives as long as the client.
        if kind.is_some_and(|kind| unsafe { Self::text(kind) }.ends_with(b"host")) {
            return None;
        }
        let [ordinal, _] = self.ask(slot::LOCAL_HARDWARE_ID, self.ask_word(slot::BUFFER_DEVICE, buffer)?, 4)?;
        (ordinal as i32).try_into().ok()
    }

    fn temporary_bytes(&self, executable: usize) -> Option<u64> {
        const TEMPORARY_BYTES: usize = 7;
        // A plug-in refuses a structure that is shorter than its own, and this one keeps growing.
        let mut fields = [0; 64];
        (fields[0], fields[SUBJECT]) = (size_of_val(&fields), executable);
        self.0.get(slot::MEMORY_STATS).filter(|&&function| function != 0)?;
        match self.call(slot::MEMORY_STATS, Arguments(NonNull::from(&mut fields).cast())) {
            0 => return Some(fields[TEMPORARY_BYTES] as u64),
            error => self.call_about(slot::ERROR_DESTROY, error, 0),
        };
        None
    }

    pub fn program(&self, loaded_executable: usize) -> Option<Program> {
        let executable = self.ask_word(slot::GET_EXECUTABLE, loaded_executable)?;
        let (outputs, temporary_bytes) =
            (self.ask_word(slot::NUM_OUTPUTS, executable), self.temporary_bytes(executable));
        self.ask(slot::EXECUTABLE_DESTROY, executable, 0);
        Some(Program { outputs: outputs?, temporary_bytes })
    }
}
