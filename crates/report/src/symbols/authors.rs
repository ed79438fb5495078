//! Whose code a frame is: the user's, a library's or a framework's.

use crate::model::Author;
use gpuleak_recording::read::Recording;
use std::collections::BTreeSet;
use std::path::Path;

const FRAMEWORKS: [&str; 15] = [
    "cuda",
    "cupy",
    "cupy_backends",
    "cupyx",
    "jax",
    "jaxlib",
    "mxnet",
    "numba",
    "numba_cuda",
    "numpy",
    "pygpu",
    "tensorflow",
    "theano",
    "torch",
    "triton",
];
const GENERATED_PYTHON: [&str; 5] =
    ["/torchinductor_", "/torch_compile_cache/", "/compiledir_", "/__autograph_generated_", "/.triton/"];
const DOWNLOADED_PYTHON: [&str; 2] = ["/transformers_modules/", "/torch/hub/"];
const SYSTEM_FOLDERS: [&str; 6] =
    ["/lib/", "/lib64/", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/usr/local/nvidia/"];
/// Libraries that programs often carry beside them.
const VENDOR_LIBRARIES: [&str; 26] = [
    "ctypes",
    "libc",
    "libc10",
    "libcublas",
    "libcublasLt",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcupti",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcusparseLt",
    "libcutensor",
    "libffi",
    "libgomp",
    "libgpuarray",
    "libmxnet",
    "libnccl",
    "libnvinfer",
    "libnvjpeg",
    "libnvshmem",
    "libonnxruntime",
    "libstdc++",
    "libtensorflow",
    "libtorch",
];
/// The same libraries, linked statically.
const VENDOR_FUNCTIONS: [&str; 7] = ["cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"];
const VENDOR_SOURCES: [&str; 10] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/usr/local/cuda",
    "/targets/x86_64-linux/include/",
    "/include/thrust/",
    "/include/cub/",
    "/include/cccl/",
    "/rustc/",
    "/.cargo/registry/",
];

pub struct Authors {
    /// Installed packages that count as the user's.
    own_packages: BTreeSet<String>,
    own_folders: Vec<String>,
    /// `multiprocessing` starts its workers with `-c`, and that code is not the user's.
    is_spawned_worker: bool,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The installed package that a file belongs to.
fn package_of(path: &str) -> Option<&str> {
    let (_, inside) = path.rsplit_once("/site-packages/").or_else(|| path.rsplit_once("/dist-packages/"))?;
    inside.split('/').find(|part| !part.ends_with(".egg"))?.split('.').next()
}

fn is_standard_library(path: &str) -> bool {
    let has_version =
        |prefix| path.split(prefix).skip(1).any(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()));
    ["/lib/python", "/lib64/python"].into_iter().any(has_version)
}

pub fn is_interpreter(module: &str) -> bool {
    let name = file_name(module);
    let version = name.strip_prefix("lib").unwrap_or(name).strip_prefix("python");
    version.is_some_and(|version| version.chars().next().is_none_or(|c| c.is_ascii_digit()))
}

/// Whether `function` is `prefix` followed by a capital, as in `cudaMalloc`.
fn is_api_of(prefix: &str, function: &str) -> bool {
    function.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The package behind `python -m` or a console script, from a stack's files, outermost first.
fn started_package(files: &[String]) -> Option<&str> {
    let launcher = files.first()?;
    let is_runpy = launcher == "<frozen runpy>" || file_name(launcher) == "runpy.py";
    let is_console_script = launcher.rsplit('/').nth(1) == Some("bin");
    let is_launcher = |file: &&String| {
        *file == launcher || file.starts_with('<') || package_of(file).is_none() && is_standard_library(file)
    };
    package_of(files.iter().find(|file| !is_launcher(file)).filter(|_| is_runpy || is_console_script)?)
}

impl Authors {
    pub fn new(recording: &Recording, own: &[String]) -> Self {
        const LAUNCHER_FRAMES: usize = 5;
        const BEGINNINGS: usize = 20_000;
        let process = &recording.process;
        let outer_frames = |id| recording.python_stack(id).rev().take(LAUNCHER_FRAMES).collect::<Vec<_>>();
        let stacks: BTreeSet<_> = recording.sites.iter().map(|site| site.origin.python).collect();
        let beginnings: BTreeSet<_> = stacks.into_iter().map(outer_frames).collect();
        let from_stacks = beginnings.into_iter().take(BEGINNINGS).filter_map(|frames| {
            let files: Vec<_> = frames.into_iter().filter_map(|id| Some(recording.python_frame(id)?.file)).collect();
            started_package(&files).map(String::from)
        });
        // A worker thread's stack does not reach back to the launcher.
        let options = process.command.windows(2).skip(1).take_while(|pair| pair[0].starts_with('-'));
        let from_command =
            options.filter(|pair| pair[0] == "-m").filter_map(|pair| pair[1].split('.').next().map(String::from));
        let started = from_stacks.chain(from_command).filter(|package| !FRAMEWORKS.contains(&package.as_str()));

        let (folders, packages): (Vec<_>, Vec<_>) = own.iter().chain(&process.own).partition(|name| name.contains('/'));
        let absolute =
            |folder| super::normalized(&Path::new(&process.folder).join(folder)).to_string_lossy().into_owned();
        Self {
            own_packages: started.chain(packages.into_iter().map(|name| name.replace('-', "_"))).collect(),
            own_folders: folders.into_iter().map(absolute).collect(),
            is_spawned_worker: process.command.iter().any(|argument| argument.starts_with("from multiprocessing.")),
        }
    }

    fn is_named_as_own(&self, path: &str) -> bool {
        package_of(path).is_some_and(|package| self.own_packages.contains(package))
            || self.own_folders.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    pub fn of_python(&self, path: &str) -> Author {
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.contains(folder));
        match package_of(path) {
            _ if self.is_named_as_own(path)
                || path.starts_with("<ipython-input")
                || path.starts_with("<python-input") =>
            {
                Author::User
            }
            Some(package) if FRAMEWORKS.contains(&package) => Author::Other,
            Some(_) => Author::Library,
            None if matches!(path, "<string>" | "<stdin>") && !self.is_spawned_worker => Author::Unnamed,
            None if path.starts_with('<') || is_standard_library(path) || is_in(&GENERATED_PYTHON) => Author::Other,
            None if is_in(&DOWNLOADED_PYTHON) => Author::Library,
            None => Author::User,
        }
    }

    pub fn of_native(&self, module: &str, source: Option<&str>, function: Option<&str>) -> Author {
        let function = function.unwrap_or_default();
        let stem = file_name(module).trim_start_matches('_').split(['.', '-', '_']).next().unwrap_or_default();
        let is_vendor_source =
            |path: &str| package_of(path).is_some() || VENDOR_SOURCES.iter().any(|folder| path.contains(folder));
        // nvcc links the runtime into the program, without line information, and wraps it in templates.
        let is_static_runtime = match source {
            Some(path) => file_name(path) == "cuda_runtime.h",
            None => {
                is_api_of("cuda", function)
                    || ["__cudart", "libcudart_static", "cudart::"].iter().any(|p| function.starts_with(p))
            }
        };
        if is_static_runtime || matches!(stem, "libcuda" | "libcudart") {
            Author::Cuda
        } else if is_interpreter(module) || function.starts_with("_PyEval_") {
            Author::Interpreter
        } else if source.is_some_and(|path| self.is_named_as_own(path)) {
            Author::User
        } else if source.is_some_and(is_vendor_source) {
            Author::Library
        } else if source.is_none() && VENDOR_FUNCTIONS.iter().any(|prefix| is_api_of(prefix, function)) {
            Author::Other
        } else if self.is_named_as_own(module) || !file_name(module).contains(".so") || !is_installed(module, stem) {
            Author::User
        } else {
            Author::Other
        }
    }
}

fn is_installed(library: &str, stem: &str) -> bool {
    let is_in_conda_environment =
        || Path::new(library).ancestors().nth(2).is_some_and(|prefix| prefix.join("conda-meta").is_dir());
    VENDOR_LIBRARIES.contains(&stem)
        || SYSTEM_FOLDERS.iter().any(|folder| library.starts_with(folder))
        || package_of(library).is_some()
        || is_standard_library(library)
        || library.contains("/compiledir_")
        || is_in_conda_environment()
}

#[cfg(test)]
mod tests {
    use super::{Author, Authors, started_package};

    fn authors() -> Authors {
        Authors {
            own_packages: ["mine".into()].into(),
            own_folders: vec!["/usr/lib/shop".into()],
            is_spawned_worker: false,
        }
    }

    #[test]
    fn python_files() {
        for (path, author) in [
            ("/home/a/train.py", Author::User),
            ("/home/a/lib/python_helpers/x.py", Author::User),
            ("/v/lib/python3.12/site-packages/mine/x.py", Author::User),
            ("/v/lib/python3.12/site-packages/transformers/x.py", Author::Library),
            ("/usr/lib/python3/dist-packages/torch/nn/x.py", Author::Other),
            ("/usr/lib/python3.12/threading.py", Author::Other),
            ("/tmp/torchinductor_a/xy/cxy.py", Author::Other),
            ("<frozen importlib._bootstrap>", Author::Other),
            ("<string>", Author::Unnamed),
        ] {
            assert_eq!(authors().of_python(path), author, "{path}");
        }
    }

    #[test]
    fn native_frames() {
        for (module, source, function, author) in [
            ("/usr/local/bin/app", Some("/src/a.cu"), "cudaHelper", Author::User),
            ("/a/app", None, "cudaMalloc", Author::Cuda),
            ("/a/app", None, "cublasCreate_v2", Author::Other),
            ("/a/app", Some("/usr/include/c++/12/vector"), "resize", Author::Library),
            ("/a/libcudautils.so", None, "f", Author::User),
            ("/a/libcublas.so.12", None, "f", Author::Other),
            ("/usr/lib/shop/libx.so", None, "f", Author::User),
            ("/usr/bin/python3.12", None, "f", Author::Interpreter),
        ] {
            assert_eq!(authors().of_native(module, source, Some(function)), author, "{module} {function}");
        }
    }

    #[test]
    fn only_a_launcher_starts_a_package() {
        let package = "/v/lib/python3.12/site-packages/tool/cli.py";
        for (first, expected) in
            [("<frozen runpy>", Some("tool")), ("/v/bin/tool", Some("tool")), ("/a/train.py", None)]
        {
            assert_eq!(started_package(&[first.into(), package.into()]), expected);
        }
    }
}
