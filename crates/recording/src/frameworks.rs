//! One row of facts for each layer.

use crate::Layer;
use std::ffi::CStr;

/// A native object that holds the arrays which are allocated while it is loaded.
#[derive(Debug)]
pub struct Session {
    /// Its Python class.
    pub class: &'static str,
    /// The Python function that loads it, and has it in a variable meanwhile.
    pub loaded_in: &'static str,
}

/// What is particular to a layer.
#[derive(Debug)]
pub struct Facts {
    /// The name as its makers write it.
    pub title: &'static str,
    /// Its Python packages, whose lines are never blamed.
    pub packages: &'static [&'static str],
    /// Whether its arrays are known by their addresses, and not by handles.
    pub has_addresses: bool,
    /// The Python class of its arrays and the attribute or method that gives an address, where it is that simple.
    pub array_class: Option<(&'static str, &'static CStr)>,
    /// The native object that holds a model's weights, if it has one.
    pub session: Option<Session>,
    /// Whether Python objects that a walk cannot see into, such as bindings, hold its arrays.
    pub has_hidden_holders: bool,
    /// Whether a sealed copy sees its arrays go when their holder is released.
    pub has_trials: bool,
    /// Whether its pool may ask CUDA for a segment on another thread than the one that wants the array.
    pub grows_on_other_threads: bool,
    /// The variables that set up its pool.
    pub settings: &'static [&'static str],
    /// If its memory from before attaching cannot be listed: parts of the paths of the libraries that have its pool.
    pub unlisted_by: &'static [&'static str],
}

pub(crate) const CUDA: Facts = Facts {
    title: "CUDA",
    packages: &["cuda", "numba", "numba_cuda", "numpy", "triton"],
    has_addresses: true,
    array_class: None,
    session: None,
    has_hidden_holders: false,
    has_trials: false,
    grows_on_other_threads: false,
    settings: &[],
    unlisted_by: &[],
};

impl Layer {
    /// The facts about this layer. `None` for an engine's pool.
    pub(crate) fn of_framework(self) -> Option<&'static Facts> {
        Some(match self {
            Self::Cuda => &CUDA,
            Self::PyTorch => &Facts {
                title: "PyTorch",
                settings: &["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"],
                packages: &["torch"],
                has_trials: true,
                ..CUDA
            },
            Self::MxNet => &Facts {
                title: "MXNet",
                settings: &["MXNET_GPU_MEM_POOL_TYPE"],
                packages: &["mxnet"],
                unlisted_by: &["/libmxnet"],
                ..CUDA
            },
            Self::Theano => &Facts {
                title: "Theano",
                packages: &["pygpu", "theano"],
                unlisted_by: &["/libgpuarray"],
                array_class: Some(("pygpu.gpuarray.GpuArray", c"gpudata")),
                ..CUDA
            },
            Self::CuPy => &Facts {
                title: "CuPy",
                settings: &["CUPY_GPU_MEMORY_LIMIT"],
                packages: &["cupy", "cupy_backends", "cupyx"],
                has_trials: true,
                ..CUDA
            },
            Self::Jax => &Facts {
                title: "JAX",
                settings: &[
                    "XLA_PYTHON_CLIENT_PREALLOCATE",
                    "XLA_PYTHON_CLIENT_MEM_FRACTION",
                    "XLA_CLIENT_MEM_FRACTION",
                ],
                packages: &["jax", "jaxlib"],
                unlisted_by: &["/xla_cuda_plugin"],
                has_trials: true,
                has_addresses: false,
                grows_on_other_threads: true,
                ..CUDA
            },
            Self::TensorFlow => &Facts {
                title: "TensorFlow",
                settings: &["TF_FORCE_GPU_ALLOW_GROWTH", "TF_GPU_ALLOCATOR"],
                packages: &["tensorflow"],
                unlisted_by: &["/libtensorflow_framework"],
                ..CUDA
            },
            Self::Rmm => &Facts {
                title: "RMM",
                unlisted_by: &["/librmm"],
                packages: &["cudf", "cugraph", "cuml", "cuvs", "dask_cudf", "pylibcudf", "pylibraft", "rmm"],
                array_class: Some(("rmm.pylibrmm.device_buffer.DeviceBuffer", c"ptr")),
                ..CUDA
            },
            _ => return None,
        })
    }
}

/// Whether a version such as `2.9.1+cu128` is older than `release`.
pub fn is_before(version: &str, release: [u64; 3]) -> bool {
    version
        .split(|character: char| !character.is_ascii_digit())
        .map_while(|number| number.parse::<u64>().ok())
        .lt(release)
}
