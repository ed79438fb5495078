//! Where the driver's structures say that memory lies.

use gpuleak_recording::Memory;

/// An allocation type.
const MANAGED: i32 = 2;
/// A location type.
const DEVICE: i32 = 1;

/// How `CUmemPoolProps` and `CUmemAllocationProp` both start.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PoolProperties {
    allocation_type: i32,
    handle_types: i32,
    location: MemLocation,
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MemLocation {
    kind: i32,
    id: i32,
}

/// Where memory lies.
#[derive(Clone, Copy)]
pub struct Location {
    pub memory: Memory,
    pub device: Option<u8>,
}

impl Location {
    pub fn of(properties: PoolProperties) -> Self {
        const HOST: std::ops::RangeInclusive<i32> = 2..=4;
        /// A part of a device. The id has the device in its low byte, and the part in the next.
        const LOCALITY_DOMAIN: i32 = 6;
        let MemLocation { kind, id } = properties.location;
        let memory = match properties.allocation_type {
            MANAGED => Memory::Managed,
            _ if HOST.contains(&kind) => Memory::Pinned,
            _ => Memory::Device,
        };
        let device = match kind {
            DEVICE => u8::try_from(id).ok(),
            LOCALITY_DOMAIN => Some(id as u8),
            _ => None,
        };
        Self { memory, device }
    }

    /// Where a default pool lies. None for a device's own pool, which is counted separately and must not count twice.
    pub fn of_default_pool(location: MemLocation, allocation_type: i32) -> Option<Self> {
        let properties = PoolProperties { allocation_type, handle_types: 0, location };
        (location.kind != DEVICE || allocation_type == MANAGED).then(|| Self::of(properties))
    }
}
