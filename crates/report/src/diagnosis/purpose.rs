//! What a site's blocks are for, as far as its frames tell.

use crate::model::{Author, Frame, Purpose};
use crate::symbols::is_users_cuda_call;
use gpuleak_recording::{Layer, SiteKind};
use std::sync::Arc;

/// Part of a framework's file, a function in it (any, if empty), and what it allocates.
const SIGNS: [(&str, &str, Purpose); 16] = [
    ("/torch/optim/", "", Purpose::OptimizerState),
    ("/optax/", "", Purpose::OptimizerState),
    ("/mxnet/optimizer", "", Purpose::OptimizerState),
    ("/torch/nn/modules/module.py", "_apply", Purpose::Weights),
    ("/torch/nn/modules/", "__init__", Purpose::Weights),
    ("/torch/nn/parameter.py", "", Purpose::Weights),
    ("/torch/serialization.py", "", Purpose::Weights),
    ("/safetensors/", "", Purpose::Weights),
    ("/transformers/core_model_loading.py", "", Purpose::Weights),
    ("/accelerate/utils/modeling.py", "", Purpose::Weights),
    ("/", "from_pretrained", Purpose::Weights),
    ("/mxnet/gluon/parameter.py", "", Purpose::Weights),
    ("/theano/compile/sharedvalue.py", "", Purpose::Weights),
    ("/torch/nn/modules/module.py", "_call_impl", Purpose::Activations),
    ("/mxnet/gluon/block.py", "__call__", Purpose::Activations),
    ("/keras/", "__call__", Purpose::Activations),
];

fn sign_in(frame: &Frame) -> Option<Purpose> {
    let path = frame.path.as_ref().filter(|_| frame.author != Author::User)?.to_str()?;
    let fits = |file: &str, function: &str| {
        (function.is_empty() || frame.function.as_deref() == Some(function)) && path.contains(file)
    };
    SIGNS.iter().find(|(file, function, _)| fits(file, function)).map(|&(.., purpose)| purpose)
}

/// The innermost sign decides.
pub fn of(kind: SiteKind, stack: &[Arc<Frame>]) -> Purpose {
    let is_a_librarys = || kind.layer == Layer::Cuda && library_of(stack).is_some() && !is_users_cuda_call(stack);
    if kind.workspace || is_a_librarys() {
        Purpose::Workspace
    } else if kind.backward {
        Purpose::Gradients
    } else {
        stack.iter().find_map(|frame| sign_in(frame)).unwrap_or(Purpose::Other)
    }
}

/// The vendor library that made a CUDA call for itself, whether shared or linked in.
pub fn library_of(stack: &[Arc<Frame>]) -> Option<&'static str> {
    const LIBRARIES: [(&str, &str); 9] = [
        ("cublas", "cuBLAS"),
        ("cudnn", "cuDNN"),
        ("cufft", "cuFFT"),
        ("curand", "cuRAND"),
        ("cusolver", "cuSOLVER"),
        ("cusparse", "cuSPARSE"),
        ("nccl", "NCCL"),
        ("nvshmem", "NVSHMEM"),
        ("nvinfer", "TensorRT"),
    ];
    stack.iter().filter(|frame| frame.author == Author::Other).find_map(|frame| {
        let module = frame.module.as_ref()?.rsplit('/').next()?.trim_start_matches("lib");
        let function = frame.function.as_deref().unwrap_or_default();
        LIBRARIES
            .iter()
            .find(|(prefix, _)| module.starts_with(prefix) || function.starts_with(prefix))
            .map(|&(_, name)| name)
    })
}
