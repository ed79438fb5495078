//! An array's dimensions and type.

use serde::{Deserialize, Serialize};

/// More dimensions are left out.
pub const MAX_RANK: usize = 16;

/// The names and sizes of PyTorch's types, in the order of `c10::ScalarType`. Releases only add to its end.
const PYTORCH_TYPES: [(&str, u64); 30] = [
    ("uint8", 1),
    ("int8", 1),
    ("int16", 2),
    ("int32", 4),
    ("int64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("complex32", 4),
    ("complex64", 8),
    ("complex128", 16),
    ("bool", 1),
    ("qint8", 1),
    ("quint8", 1),
    ("qint32", 4),
    ("bfloat16", 2),
    ("quint4x2", 1),
    ("quint2x4", 1),
    ("bits1x8", 1),
    ("bits2x4", 1),
    ("bits4x2", 1),
    ("bits8", 1),
    ("bits16", 2),
    ("float8_e5m2", 1),
    ("float8_e4m3fn", 1),
    ("float8_e5m2fnuz", 1),
    ("float8_e4m3fnuz", 1),
    ("uint16", 2),
    ("uint32", 4),
    ("uint64", 8),
];

/// How many numbers an array of these dimensions has.
pub fn numbers(dimensions: &[u64]) -> u64 {
    dimensions.iter().copied().fold(1, u64::saturating_mul)
}

/// Such as `float32[32, 128]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// Its dimensions.
    pub shape: Vec<u64>,
    /// The type of its numbers, as its framework names it.
    pub dtype: Option<String>,
}

impl Shape {
    /// With a type by PyTorch's number.
    pub fn of_pytorch(shape: Vec<u64>, type_code: u8) -> Self {
        Self { shape, dtype: PYTORCH_TYPES.get(usize::from(type_code)).map(|&(name, _)| name.into()) }
    }

    /// PyTorch's number for its type, or one that stands for none.
    pub fn type_code(&self) -> u8 {
        PYTORCH_TYPES
            .iter()
            .position(|&(name, _)| self.dtype.as_deref() == Some(name))
            .map_or(u8::MAX, |code| code as u8)
    }

    /// Its size, if the type is known.
    pub fn bytes(&self) -> Option<u64> {
        Some(numbers(&self.shape).saturating_mul(PYTORCH_TYPES.get(usize::from(self.type_code()))?.1))
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{:?}", self.dtype.as_deref().unwrap_or_default(), self.shape)
    }
}
