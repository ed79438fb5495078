//! From an instruction to its line. `PyCode_Addr2Line` cannot be used: on free-threaded builds it needs an attached
//! thread, and crashes without one.

/// The encoding of a code object's line table.
#[derive(Clone, Copy)]
pub enum LineFormat {
    /// `co_lnotab`, up to 3.9.
    Increments,
    /// `co_linetable` in 3.10.
    Ranges,
    /// `co_linetable` from 3.11.
    Locations,
}

impl LineFormat {
    /// The line of the instruction `offset_bytes` into the bytecode, if it has one.
    pub fn line_at(self, table: &[u8], first_line: i32, offset_bytes: usize) -> Option<u32> {
        let mut pairs = table.as_chunks().0.iter().map(|&[bytes, lines]| (usize::from(bytes), lines as i8));
        let (mut line, mut end) = (first_line, 0);
        let mut reach = |(bytes, lines): (usize, Option<i32>)| {
            (end, line) = (end + bytes, line.wrapping_add(lines.unwrap_or(0)));
            (end > offset_bytes).then(|| lines.map(|_| line))
        };
        let line = match self {
            Self::Increments => {
                let mut start = 0;
                let passed = pairs.take_while(|&(bytes, _)| {
                    start += bytes;
                    start <= offset_bytes
                });
                passed.fold(first_line, |line, (_, lines)| line.wrapping_add(lines.into()))
            }
            Self::Ranges => {
                pairs.find_map(|(bytes, lines)| reach((bytes, (lines != i8::MIN).then_some(lines.into()))))??
            }
            Self::Locations => table.chunk_by(|_, next| next & 0x80 == 0).map(location).find_map(reach)??,
        };
        line.try_into().ok()
    }
}

/// How many bytes of bytecode an entry covers, and how far it moves the line.
fn location(entry: &[u8]) -> (usize, Option<i32>) {
    let lines = match entry[0] >> 3 & 15 {
        0..=9 => Some(0),
        code @ 10..=12 => Some(i32::from(code) - 10),
        13 | 14 => Some(signed_varint(&entry[1..])),
        _ => None,
    };
    ((usize::from(entry[0] & 7) + 1) * 2, lines)
}

/// Six bits a byte, lowest first; the lowest bit of all is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    let number = bytes.split_inclusive(|byte| byte & 0x40 == 0).next().unwrap_or_default();
    let value = number.iter().rev().fold(0u32, |value, byte| value << 6 | u32::from(byte & 0x3f));
    if value & 1 == 0 { (value >> 1) as i32 } else { -((value >> 1) as i32) }
}

#[cfg(test)]
mod tests {
    use super::LineFormat;

    fn lines(format: LineFormat, table: &[u8]) -> [Option<u32>; 5] {
        [0, 2, 4, 6, 8].map(|offset| format.line_at(table, 10, offset))
    }

    #[test]
    fn increments_may_go_back() {
        assert_eq!(lines(LineFormat::Increments, &[0, 1, 4, 3, 2, 0xfe]), [11, 11, 14, 12, 12].map(Some));
    }

    #[test]
    fn a_range_may_have_no_line() {
        assert_eq!(lines(LineFormat::Ranges, &[4, 1, 2, 0x80, 2, 2]), [Some(11), Some(11), None, Some(13), None]);
    }

    #[test]
    fn locations_have_short_long_and_empty_forms() {
        // One line on; 40 on, in two bytes; none; 1 back.
        let table = [0x80 | 11 << 3, 0, 0, 0x80 | 13 << 3, 0x50, 1, 0x80 | 15 << 3, 0x80 | 13 << 3, 3];
        assert_eq!(lines(LineFormat::Locations, &table), [Some(11), Some(51), None, Some(50), None]);
    }
}
