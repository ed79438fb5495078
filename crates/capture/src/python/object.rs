//! Reading strings and bytes without the GIL, and without calling the interpreter.

use super::layout::Layout;

/// Room for a name; longer ones are cut. It is on the stack because nothing may be allocated after a crash.
pub type TextBuffer = [u8; 1024];

/// The field at `offset` of the structure at `address`.
///
/// # Safety
/// There must be a `T` there.
#[inline]
pub(crate) unsafe fn field<T: Copy>(address: usize, offset: usize) -> T {
    // SAFETY: as the caller promises.
    unsafe { ((address + offset) as *const T).read() }
}

/// The content of a `bytes` object.
///
/// # Safety
/// `object` must be one, and stay alive for `'a`.
#[inline]
pub(crate) unsafe fn bytes<'a>(layout: &Layout, object: usize) -> &'a [u8] {
    // SAFETY: after the header come the length, the hash and the content.
    unsafe {
        std::slice::from_raw_parts(
            (object + layout.object_header + 16) as *const u8,
            field(object, layout.object_header),
        )
    }
}

/// The content of a `str` object.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub units: &'a [u8],
    unit_bytes: usize,
}

impl Text<'_> {
    /// # Safety
    /// `object` must be a `str`, and stay alive for as long as the result.
    #[inline]
    pub(crate) unsafe fn of(layout: &Layout, object: usize) -> Self {
        // SAFETY: after the header come the length, the hash and the flags, which say where the characters are.
        unsafe {
            let flags = field::<u32>(object, layout.object_header + 16) >> layout.string_flags_shift;
            let (unit_bytes, is_compact, is_ascii) = (flags as usize & 7, flags & 8 != 0, flags & 16 != 0);
            let data = match (is_compact, is_ascii) {
                (true, true) => object + layout.ascii_data,
                (true, false) => object + layout.unicode_data,
                (false, _) => field(object, layout.unicode_data),
            };
            if data == 0 || unit_bytes == 0 {
                return Self { units: &[], unit_bytes: 1 };
            }
            let length: usize = field(object, layout.object_header);
            Self { units: std::slice::from_raw_parts(data as *const u8, length * unit_bytes), unit_bytes }
        }
    }

    /// As UTF-8. Bytes of a file name that Python could not decode come back as they were.
    pub fn encode(self, buffer: &mut TextBuffer) -> &[u8] {
        let mut length = 0;
        for unit in self.units.chunks_exact(self.unit_bytes) {
            let Some(room) = buffer.get_mut(length..length + 4) else { break };
            length += match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
                escaped @ 0xdc80..=0xdcff => {
                    room[0] = escaped as u8;
                    1
                }
                point => char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(room).len(),
            };
        }
        &buffer[..length]
    }
}
