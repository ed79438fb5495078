//! What some memory is: by purpose, by module and by shape.

use super::PurposeBytes;
use gpuleak_recording::Shape;
use serde::Serialize;

/// An array's dimensions and type, as far as they are known.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ArrayShape {
    /// Its dimensions.
    pub shape: Option<Vec<u64>>,
    /// The type of its numbers, as its framework names it.
    pub dtype: Option<String>,
}

impl From<Option<&Shape>> for ArrayShape {
    fn from(known: Option<&Shape>) -> Self {
        Self { shape: known.map(|it| it.shape.clone()), dtype: known.and_then(|it| it.dtype.clone()) }
    }
}

impl ArrayShape {
    /// Such as `float32[32, 128]`.
    pub fn text(&self) -> Option<String> {
        Some(Shape { shape: self.shape.clone()?, dtype: self.dtype.clone() }.to_string())
    }
}

/// What a row of [`Makeup::by_module`] is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MakerKind {
    /// One of PyTorch's modules, or several that differ only where the name has `*`.
    Module,
    /// An autograd node, or a framework's function.
    Operator,
    /// A line of the program.
    Line,
    /// A purpose that no step makes, such as weights.
    Purpose,
}

/// What one module, operator or line has made.
#[derive(Clone, Debug, Serialize)]
pub struct MakerBytes {
    /// Such as `model.layers.*.mlp`.
    pub name: String,
    /// What kind of thing `name` refers to.
    pub kind: MakerKind,
    /// The size of its arrays.
    pub bytes: u64,
}

/// The arrays of one shape.
#[derive(Clone, Debug, Serialize)]
pub struct ShapeBytes {
    /// Their shape. None for workspaces, and for arrays whose shape was not seen.
    #[serde(flatten)]
    pub shape: ArrayShape,
    /// Whether they are a library's scratch memory.
    pub workspace: bool,
    /// How many they are. None if smaller arrays from the same stacks are counted with them.
    pub count: Option<u64>,
    /// Their size.
    pub bytes: u64,
    /// The modules or operators that made most of them.
    pub made_by: Vec<String>,
}

/// The memory in use at one moment. Each list has the largest first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Makeup {
    /// By what it is for.
    pub by_purpose: Vec<PurposeBytes>,
    /// By what made it.
    pub by_module: Vec<MakerBytes>,
    /// By shape.
    pub by_shape: Vec<ShapeBytes>,
}
