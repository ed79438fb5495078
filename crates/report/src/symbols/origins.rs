//! Whose code a frame is: the user's, a library's or a framework's.

use super::tags::LIBRARIES;
use crate::model::CodeOrigin;
use gpuleak_recording::Layer;
use gpuleak_recording::engines::ENGINES;
use gpuleak_recording::notes::Process;
use gpuleak_recording::read::Recording;
use std::collections::BTreeSet;
use std::path::Path;

const GENERATED_PYTHON: [&str; 5] =
    ["/torchinductor_", "/torch_compile_cache/", "/compiledir_", "/__autograph_generated_", "/.triton/"];
const DOWNLOADED_PYTHON: [&str; 2] = ["/transformers_modules/", "/torch/hub/"];
const SYSTEM_FOLDERS: [&str; 6] =
    ["/lib/", "/lib64/", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/usr/local/nvidia/"];
/// Libraries that programs often carry beside them, besides those in [`LIBRARIES`].
const VENDOR_LIBRARIES: [&str; 14] = [
    "ctypes",
    "libc",
    "libc10",
    "libcufile",
    "libcupti",
    "libcutensor",
    "libffi",
    "libgomp",
    "libgpuarray",
    "libmxnet",
    "libnvjpeg",
    "libstdc++",
    "libtensorflow",
    "libtorch",
];
const VENDOR_SOURCES: [&str; 12] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/usr/local/cuda",
    "/targets/x86_64-linux/include/",
    "/targets/sbsa-linux/include/",
    "/targets/aarch64-linux/include/",
    "/include/thrust/",
    "/include/cub/",
    "/include/cccl/",
    "/rustc/",
    "/.cargo/registry/",
];

pub struct Origins {
    /// Installed packages that count as the user's.
    own_packages: BTreeSet<String>,
    own_folders: Vec<String>,
    /// `multiprocessing` starts its workers with `-c`, and that code is not the user's.
    is_spawned_worker: bool,
}

fn is_framework(package: &str) -> bool {
    Layer::all().any(|layer| layer.facts().packages.contains(&package))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What follows the folder of installed packages in a path.
pub fn inside_packages(path: &str) -> Option<&str> {
    Some(path.rsplit_once("/site-packages/").or_else(|| path.rsplit_once("/dist-packages/"))?.1)
}

/// The installed package that a file belongs to.
fn package_of(path: &str) -> Option<&str> {
    inside_packages(path)?.split('/').find(|part| !part.ends_with(".egg"))?.split('.').next()
}

/// PyG and others write generated code to files such as `/tmp/package.nn.layer_propagate_x1.py`.
fn is_named_after_a_module(path: &str) -> bool {
    let is_name = |part: &str| part.starts_with(|c: char| c.is_ascii_alphabetic());
    let parts: Vec<_> = file_name(path).split('.').collect();
    parts.len() > 3 && parts.into_iter().all(is_name) && (path.starts_with("/tmp/") || path.contains("/.cache/"))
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

impl Origins {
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
        let options = process.typed_command().windows(2).skip(1).take_while(|pair| pair[0].starts_with('-'));
        let from_command =
            options.filter(|pair| pair[0] == "-m").filter_map(|pair| pair[1].split('.').next().map(String::from));
        // A spawned worker's stack lacks the launcher too, so guess the package from the name of the job's script.
        let script = process.job_command.iter().skip(1).find(|word| !word.starts_with('-'));
        let script = script.filter(|script| script.rsplit('/').nth(1) == Some("bin"));
        let from_script = script.map(|script| file_name(script).replace('-', "_"));
        let started = from_stacks.chain(from_command).chain(from_script);
        // An engine never counts as the user's code, however it was started: whoever runs it cannot fix it.
        let started = started.filter(|it| !is_framework(it) && ENGINES.iter().all(|engine| engine.module != Some(it)));

        let (folders, packages): (Vec<_>, Vec<_>) = own.iter().chain(&process.own).partition(|name| name.contains('/'));
        let absolute =
            |folder| super::normalized(&Path::new(&process.folder).join(folder)).to_string_lossy().into_owned();
        Self {
            own_packages: started.chain(packages.into_iter().map(|name| name.replace('-', "_"))).collect(),
            own_folders: folders.into_iter().map(absolute).collect(),
            is_spawned_worker: Process::is_spawned_by(&process.command),
        }
    }

    fn is_named_as_own(&self, path: &str) -> bool {
        package_of(path).is_some_and(|package| self.own_packages.contains(package))
            || self.own_folders.iter().any(|folder| Path::new(path).starts_with(folder))
    }

    pub fn of_python(&self, path: &str) -> CodeOrigin {
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.contains(folder));
        match package_of(path) {
            _ if self.is_named_as_own(path)
                || path.starts_with("<ipython-input")
                || path.starts_with("<python-input") =>
            {
                CodeOrigin::User
            }
            Some(package) if is_framework(package) => CodeOrigin::Other,
            Some(_) => CodeOrigin::Library,
            None if matches!(path, "<string>" | "<stdin>") && !self.is_spawned_worker => CodeOrigin::Unnamed,
            None if path.starts_with('<') || is_standard_library(path) || is_in(&GENERATED_PYTHON) => CodeOrigin::Other,
            None if is_named_after_a_module(path) || is_in(&DOWNLOADED_PYTHON) => CodeOrigin::Library,
            None => CodeOrigin::User,
        }
    }

    pub fn of_native(&self, module: &str, source: Option<&str>, function: Option<&str>) -> CodeOrigin {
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
            CodeOrigin::Cuda
        } else if is_interpreter(module) || function.starts_with("_PyEval_") {
            CodeOrigin::Interpreter
        } else if source.is_some_and(|path| self.is_named_as_own(path)) {
            CodeOrigin::User
        } else if ENGINES.iter().flat_map(|it| it.paths).any(|part| file_name(module).starts_with(&part[1..])) {
            CodeOrigin::Other
        } else if source.is_some_and(is_vendor_source) {
            CodeOrigin::Library
        } else if source.is_none() && LIBRARIES.iter().any(|(prefix, _)| is_api_of(prefix, function)) {
            CodeOrigin::Other
        } else if self.is_named_as_own(module) || !file_name(module).contains(".so") || !is_installed(module, stem) {
            CodeOrigin::User
        } else {
            CodeOrigin::Other
        }
    }
}

fn is_installed(library: &str, stem: &str) -> bool {
    let is_in_conda_environment =
        || Path::new(library).ancestors().nth(2).is_some_and(|prefix| prefix.join("conda-meta").is_dir());
    VENDOR_LIBRARIES.contains(&stem)
        || LIBRARIES.iter().any(|(name, _)| stem.trim_end_matches("Lt").strip_prefix("lib") == Some(name))
        || SYSTEM_FOLDERS.iter().any(|folder| library.starts_with(folder))
        || package_of(library).is_some()
        || is_standard_library(library)
        || library.contains("/compiledir_")
        || is_in_conda_environment()
}

#[cfg(test)]
mod tests {
    use super::{CodeOrigin, Origins, started_package};

    fn origins() -> Origins {
        Origins {
            own_packages: ["mine".into()].into(),
            own_folders: vec!["/usr/lib/shop".into()],
            is_spawned_worker: false,
        }
    }

    #[test]
    fn python_files() {
        for (path, origin) in [
            ("/home/a/train.py", CodeOrigin::User),
            ("/home/a/lib/python_helpers/x.py", CodeOrigin::User),
            ("/v/lib/python3.12/site-packages/mine/x.py", CodeOrigin::User),
            ("/v/lib/python3.12/site-packages/transformers/x.py", CodeOrigin::Library),
            ("/usr/lib/python3/dist-packages/torch/nn/x.py", CodeOrigin::Other),
            ("/usr/lib/python3.12/threading.py", CodeOrigin::Other),
            ("/tmp/torchinductor_a/xy/cxy.py", CodeOrigin::Other),
            ("<frozen importlib._bootstrap>", CodeOrigin::Other),
            ("<string>", CodeOrigin::Unnamed),
        ] {
            assert_eq!(origins().of_python(path), origin, "{path}");
        }
    }

    #[test]
    fn native_frames() {
        for (module, source, function, origin) in [
            ("/usr/local/bin/app", Some("/src/a.cu"), "cudaHelper", CodeOrigin::User),
            ("/a/app", None, "cudaMalloc", CodeOrigin::Cuda),
            ("/a/app", None, "cublasCreate_v2", CodeOrigin::Other),
            ("/a/app", Some("/usr/include/c++/12/vector"), "resize", CodeOrigin::Library),
            ("/a/libcudautils.so", None, "f", CodeOrigin::User),
            ("/a/libcublas.so.12", None, "f", CodeOrigin::Other),
            ("/usr/lib/shop/libx.so", None, "f", CodeOrigin::User),
            ("/usr/bin/python3.12", None, "f", CodeOrigin::Interpreter),
        ] {
            assert_eq!(origins().of_native(module, source, Some(function)), origin, "{module} {function}");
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
