//! What a frame's names imply. Worked out once per frame, since thousands of stacks share each frame.

use crate::model::{CodeOrigin, Frame, Purpose, Routine, Tags};
use gpuleak_recording::engines::{ENGINES, Engine, Part};

/// Part of a framework's file, a function in it (any, if empty), and what it allocates.
const PURPOSES: [(&str, &str, Purpose); 22] = [
    ("/torch/optim/", "", Purpose::OptimizerState),
    ("/optax/", "", Purpose::OptimizerState),
    ("/mxnet/optimizer", "", Purpose::OptimizerState),
    ("/torch/nn/modules/module.py", "_apply", Purpose::Weights),
    ("/torch/nn/modules/", "__init__", Purpose::Weights),
    ("/transformers/models/", "__init__", Purpose::Weights),
    ("/diffusers/models/", "__init__", Purpose::Weights),
    ("/timm/", "__init__", Purpose::Weights),
    ("/torchvision/models/", "__init__", Purpose::Weights),
    ("/torch/nn/parameter.py", "", Purpose::Weights),
    ("/torch/serialization.py", "", Purpose::Weights),
    ("/safetensors/", "", Purpose::Weights),
    ("/transformers/core_model_loading.py", "", Purpose::Weights),
    ("/accelerate/utils/modeling.py", "", Purpose::Weights),
    ("/", "from_pretrained", Purpose::Weights),
    ("/flax/linen/module.py", "init_with_output", Purpose::Weights),
    ("/flax/nnx/nn/", "__init__", Purpose::Weights),
    ("/mxnet/gluon/parameter.py", "", Purpose::Weights),
    ("/theano/compile/sharedvalue.py", "", Purpose::Weights),
    ("/torch/nn/modules/module.py", "_call_impl", Purpose::Activations),
    ("/mxnet/gluon/block.py", "__call__", Purpose::Activations),
    ("/keras/", "__call__", Purpose::Activations),
];

/// Like [`PURPOSES`], for routines. Here the function is matched by prefix.
const ROUTINES: [(&str, &str, Routine); 16] = [
    ("/torch/optim/", "_multi_tensor_", Routine::OptimizerStep),
    ("/transformers/cache_utils.py", "update", Routine::KeyValueCache),
    ("/transformers/generation/", "_update_model_kwargs", Routine::KeyValueCache),
    ("/transformers/", "eager_attention_forward", Routine::EagerAttention),
    ("/transformers/trainer_pt_utils.py", "nested_concat", Routine::GatheringLogits),
    ("/torch/nn/modules/loss.py", "", Routine::Loss),
    ("/transformers/loss/", "", Routine::Loss),
    ("/torch/nn/functional.py", "cross_entropy", Routine::Loss),
    ("/torch/nn/functional.py", "nll_loss", Routine::Loss),
    ("/torch/nn/functional.py", "mse_loss", Routine::Loss),
    ("/torch/nn/functional.py", "binary_cross_entropy", Routine::Loss),
    ("/torch/nn/functional.py", "kl_div", Routine::Loss),
    ("/torch/utils/checkpoint.py", "", Routine::Checkpointing),
    ("/torch/_inductor/cudagraph_trees.py", "", Routine::CompiledGraph),
    ("/torch/serialization.py", "", Routine::Loading),
    ("/safetensors/", "load", Routine::Loading),
];

fn look_up<T: Copy>(table: &[(&str, &str, T)], frame: &Frame, is_same: fn(&str, &str) -> bool) -> Option<T> {
    let path = frame.path.as_ref().filter(|_| frame.origin != CodeOrigin::User)?.to_str()?;
    let own = frame.function.as_deref().unwrap_or_default();
    let fits = |file: &str, function: &str| (function.is_empty() || is_same(own, function)) && path.contains(file);
    table.iter().find(|(file, function, _)| fits(file, function)).map(|row| row.2)
}

/// A part of the path or function of a pool's frames, and the pool's name.
const POOLS: [(&str, &str); 10] = [
    ("/librmm", "RMM"),
    ("/rmm/", "RMM"),
    ("rmm::", "RMM"),
    ("/paddle/", "PaddlePaddle"),
    ("/libafcuda", "ArrayFire"),
    ("/taichi/", "Taichi"),
    ("/oneflow/", "OneFlow"),
    ("/pycuda/", "PyCUDA"),
    ("CachingDeviceAllocator", "CUB"),
    ("/libdali", "DALI"),
];
pub const LIBRARIES: [(&str, &str); 9] = [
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
const BINDINGS: [&str; 4] = ["/libffi", "/_ctypes", "/_cffi_backend", "/cuda/bindings/"];

/// The vendor library that a frame is in, whether that is shared or statically linked.
fn vendor_library(frame: &Frame) -> Option<&'static str> {
    let module = frame.module.as_ref().filter(|_| frame.origin == CodeOrigin::Other)?.rsplit('/').next()?;
    let names = [module.trim_start_matches("lib"), frame.function.as_deref().unwrap_or_default()];
    LIBRARIES.iter().find(|(prefix, _)| names.iter().any(|name| name.starts_with(prefix))).map(|&(_, name)| name)
}

/// The engine that a frame is in. A statically linked engine's functions may be in any module.
fn engine_of(frame: &Frame) -> Option<(&'static Engine, Option<Part>)> {
    let (path, function) =
        (frame.module.as_deref().or_else(|| frame.path.as_deref()?.to_str())?, frame.function.as_deref());
    ENGINES.iter().find_map(|engine| {
        let is_inside = engine.paths.iter().any(|part| path.contains(part));
        let may_be_its = is_inside || frame.module.is_some() && engine.may_be_linked_in;
        let part = engine.parts.iter().find(|(name, _)| function.is_some_and(|it| it.starts_with(name)) && may_be_its);
        (is_inside || part.is_some()).then_some((engine, part.map(|it| it.1)))
    })
}

/// The frame, with its tags filled in.
pub fn added_to(frame: Frame) -> Frame {
    let names = [&frame.module, &frame.file, &frame.function];
    let mentions = |part: &str| names.into_iter().flatten().any(|name| name.contains(part));
    let (engine, of_engines) =
        (engine_of(&frame), ENGINES.iter().filter_map(|it| Some((it.pool.as_ref()?.mark, it.title))));
    let tags = Tags {
        engine,
        purpose: engine
            // What is made during a capture still has a purpose of its own, such as a workspace's.
            .and_then(|it| it.1.filter(|&part| part != Part::Graphs))
            .map(Purpose::from)
            .or_else(|| look_up(&PURPOSES, &frame, |own, name| own == name)),
        routine: look_up(&ROUTINES, &frame, |own, start| own.starts_with(start)),
        vendor_library: vendor_library(&frame),
        unfollowed_pool: POOLS.into_iter().chain(of_engines).find(|(part, _)| mentions(part)).map(|(_, name)| name),
        is_numba_driver: mentions("numba/cuda/cudadrv/"),
        is_binding: frame.module.as_ref().is_some_and(|path| BINDINGS.iter().any(|name| path.contains(name))),
    };
    Frame { tags, ..frame }
}
