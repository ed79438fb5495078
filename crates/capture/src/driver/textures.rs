//! The size of a CUDA array, as behind a texture. The driver gives none, so it is worked out from the shape.

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    width: u64,
    height: u64,
    format: u32,
    channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Descriptor3d {
    width: u64,
    height: u64,
    depth: u64,
    format: u32,
    channels: u32,
    flags: u32,
}

impl From<Descriptor> for Descriptor3d {
    fn from(Descriptor { width, height, format, channels }: Descriptor) -> Self {
        Self { width, height, format, channels, ..Self::default() }
    }
}

impl Descriptor3d {
    /// `None` for an array without memory of its own, or in a packed or compressed format.
    pub fn bytes(self, levels: u32) -> Option<u64> {
        const LAYERED_OR_CUBE: u32 = 0x01 | 0x04;
        const SPARSE_OR_DEFERRED: u32 = 0x40 | 0x80;
        let channel_bytes = match self.format {
            0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => 1,
            0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => 2,
            0x03 | 0x0a | 0x20 => 4,
            _ => return None,
        };
        let level_bytes = |level: u32| {
            let depth = if self.flags & LAYERED_OR_CUBE == 0 { self.depth >> level } else { self.depth };
            let sides = [self.width >> level, self.height >> level, depth, self.channels.into()];
            sides.into_iter().fold(channel_bytes, |bytes: u64, side| bytes.saturating_mul(side.max(1)))
        };
        let most_levels = self.width.max(self.height).max(self.depth).max(1).ilog2() + 1;
        (self.flags & SPARSE_OR_DEFERRED == 0)
            .then(|| (0..levels.clamp(1, most_levels)).map(level_bytes).fold(0, u64::saturating_add))
    }
}

#[cfg(test)]
mod tests {
    use super::Descriptor3d;

    const FLOAT4: Descriptor3d = Descriptor3d { width: 8, height: 4, depth: 2, format: 0x20, channels: 4, flags: 0 };

    #[test]
    fn mipmaps_halve_each_side_but_not_the_layers() {
        assert_eq!(FLOAT4.bytes(1), Some(64 * 16));
        assert_eq!(FLOAT4.bytes(99), Some((64 + 8 + 2 + 1) * 16));
        assert_eq!(Descriptor3d { flags: 1, ..FLOAT4 }.bytes(2), Some((64 + 16) * 16));
    }

    #[test]
    fn sparse_and_compressed_arrays_have_no_size() {
        assert_eq!(Descriptor3d { flags: 0x40, ..FLOAT4 }.bytes(1), None);
        assert_eq!(Descriptor3d { format: 0x91, ..FLOAT4 }.bytes(1), None);
    }
}
