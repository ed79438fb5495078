//! One row of facts for each inference engine.

use crate::Layer;
use crate::frameworks::{CUDA, Facts, Session};

/// What an engine keeps on a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The model.
    Weights,
    /// The key-value cache.
    Cache,
    /// The pieces of one key-value cache, which the engine grows and shrinks until it has found its size.
    ExtensibleCache,
    /// The scratch memory that a pass through the model computes in.
    Compute,
    /// Whatever the engine takes while it captures its CUDA graphs.
    Graphs,
}

/// How a setting bears on memory.
#[derive(Clone, Copy, Debug)]
pub enum Sizing {
    /// The part grows in proportion. Values are multiples of `unit`.
    Scales {
        /// What grows.
        part: Part,
        /// The smallest value worth giving.
        unit: u64,
        /// The value where the command has none, if that is fixed.
        default: Option<u64>,
    },
    /// The setting gives the part's size in bytes, if the command line has it.
    Bytes(Part),
    /// The setting is a share of the card, and the cache takes what is left of it. This is its default.
    ShareOfCard(f64),
    /// The setting is the most that the pool may take.
    Cap,
}

/// A setting that an operator can change.
#[derive(Debug)]
pub struct Setting {
    /// How it is spelled on the engine's command line.
    pub flags: &'static [&'static str],
    /// What it is called where the engine is a library.
    pub name: &'static str,
    /// What it does.
    pub sizing: Sizing,
}

/// What is particular to an engine.
#[derive(Debug)]
pub struct Engine {
    /// The name as its makers write it.
    pub title: &'static str,
    /// Parts of the paths of its libraries and Python files.
    pub paths: &'static [&'static str],
    /// How the names of its own commands start.
    pub command: Option<&'static str>,
    /// Its Python module. If that is imported, a model's calls do not show that start-up is over.
    pub module: Option<&'static str>,
    /// Whether its functions may be in any module, and not only under its paths.
    pub may_be_linked_in: bool,
    /// The functions that allocate its parts, by how their names start.
    pub parts: &'static [(&'static str, Part)],
    /// Its own pool, if it has one.
    pub pool: Option<Pool>,
    /// Its settings that bear on memory, the most useful first.
    pub settings: &'static [Setting],
    /// What to do if its weights do not fit.
    pub on_large_model: Option<&'static str>,
    /// Why it may fail between its weights and its cache, with no request refused.
    pub refusal: Option<Refusal>,
}

/// An engine may work out that its cache would be too small, and give up before it asks for it.
#[derive(Debug)]
pub struct Refusal {
    /// The function that makes a small cache beforehand, to try the graphs on.
    pub trial_cache: &'static str,
    /// What to do.
    pub advice: &'static str,
}

/// An engine's own pool.
#[derive(Debug)]
pub struct Pool {
    /// The layer of its arrays.
    pub layer: Layer,
    /// A part of a path or function name that identifies the pool's stack frames.
    pub mark: &'static str,
    /// The facts about the pool's layer.
    pub facts: Facts,
    /// Advice for two cases: the pool caches memory that others need, and its free memory is fragmented.
    pub advice: [&'static str; 2],
}

/// Every engine.
pub static ENGINES: [Engine; 3] = [
    Engine {
        title: "vLLM",
        paths: &["/vllm/"],
        command: Some("vllm"),
        module: Some("vllm"),
        may_be_linked_in: false,
        parts: &[
            ("_allocate_kv_cache", Part::Cache),
            ("allocate_kv_cache", Part::Cache),
            ("allocate_uniform_kv_caches", Part::Cache),
            ("resize_segments_", Part::ExtensibleCache),
            ("load_model", Part::Weights),
            ("capture_model", Part::Graphs),
        ],
        pool: None,
        settings: &[
            Setting {
                flags: &["--kv-cache-memory-bytes", "--kv-cache-memory"],
                name: "kv_cache_memory_bytes",
                sizing: Sizing::Bytes(Part::Cache),
            },
            Setting {
                flags: &["--gpu-memory-utilization", "--device-memory-utilization"],
                name: "gpu_memory_utilization",
                sizing: Sizing::ShareOfCard(0.92),
            },
            Setting {
                flags: &["--max-num-batched-tokens"],
                name: "max_num_batched_tokens",
                sizing: Sizing::Scales { part: Part::Compute, unit: 256, default: None },
            },
        ],
        on_large_model: Some("Quantise it, or raise --tensor-parallel-size or --cpu-offload-gb."),
        refusal: Some(Refusal {
            trial_cache: "profile_cudagraph_memory",
            advice: "If its log names an estimated maximum model length, use --max-model-len auto, which takes the longest that fits.",
        }),
    },
    Engine {
        title: "ggml",
        paths: &["/libggml", "/libllama.", "/libmtmd."],
        command: Some("llama-"),
        module: None,
        may_be_linked_in: true,
        parts: &[
            ("llama_model::load_tensors", Part::Weights),
            ("llama_model_base::load_tensors", Part::Weights),
            ("llama_kv_cache", Part::Cache),
            ("llama_memory_recurrent::", Part::Cache),
            ("ggml_gallocr_reserve", Part::Compute),
            ("ggml_backend_sched_reserve", Part::Compute),
            ("ggml_backend_sched_graph_compute", Part::Compute),
        ],
        pool: Some(Pool {
            layer: Layer::Ggml,
            mark: "ggml_cuda_pool",
            facts: Facts { title: "ggml", packages: &["llama_cpp"], unlisted_by: &["/libggml-cuda"], ..CUDA },
            advice: ["Lower -ub, which sizes ggml's scratch pool."; 2],
        }),
        settings: &[
            Setting {
                flags: &["-ub", "--ubatch-size"],
                name: "n_ubatch",
                sizing: Sizing::Scales { part: Part::Compute, unit: 32, default: Some(512) },
            },
            Setting {
                flags: &["-c", "--ctx-size"],
                name: "the context (-c, n_ctx or OLLAMA_CONTEXT_LENGTH)",
                sizing: Sizing::Scales { part: Part::Cache, unit: 256, default: None },
            },
        ],
        on_large_model: Some("Put fewer layers on the card with -ngl (n_gpu_layers), or use a smaller quantisation."),
        refusal: None,
    },
    Engine {
        title: "ONNX Runtime",
        paths: &["/libonnxruntime", "/onnxruntime/"],
        command: None,
        module: None,
        may_be_linked_in: false,
        parts: &[("_create_inference_session", Part::Weights), ("run", Part::Compute)],
        pool: Some(Pool {
            layer: Layer::OnnxRuntime,
            mark: "/libonnxruntime",
            facts: Facts {
                title: "ONNX Runtime",
                packages: &["onnxruntime"],
                array_class: Some(("onnxruntime.capi.onnxruntime_pybind11_state.OrtValue", c"data_ptr")),
                session: Some(Session {
                    class: "onnxruntime.capi.onnxruntime_pybind11_state.InferenceSession",
                    loaded_in: "_create_inference_session",
                }),
                has_hidden_holders: true,
                unlisted_by: &["/libonnxruntime_providers_cuda"],
                has_trials: true,
                ..CUDA
            },
            advice: [
                "Give the CUDA provider a gpu_mem_limit, or run with memory.enable_memory_arena_shrinkage=gpu:0.",
                "Run with memory.enable_memory_arena_shrinkage=gpu:0, or send the largest request first.",
            ],
        }),
        settings: &[Setting { flags: &[], name: "gpu_mem_limit", sizing: Sizing::Cap }],
        on_large_model: None,
        refusal: None,
    },
];

/// The engine's pool that hands out the arrays of `layer`.
pub fn pool_of(layer: Layer) -> Option<&'static Pool> {
    ENGINES.iter().filter_map(|engine| engine.pool.as_ref()).find(|pool| pool.layer == layer)
}

impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        self.title == other.title
    }
}

impl Eq for Engine {}

impl Layer {
    /// Every layer.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map_while(Self::from_code)
    }

    /// The layer's display name, from [`Self::facts`].
    pub fn title(self) -> &'static str {
        self.facts().title
    }

    /// The facts about this layer, whether it is a framework or an engine's pool.
    pub fn facts(self) -> &'static Facts {
        self.of_framework().or_else(|| Some(&pool_of(self)?.facts)).unwrap_or(&CUDA)
    }
}
