//! The folders that hold downloads and compiled code, and never a run's results.

use gpuleak_recording::folders;
use std::path::{Path, PathBuf};

/// The variable that moves a cache, its usual place, and the folders in it if it holds other things too.
const KNOWN: [(&str, &str, &[&str]); 15] = [
    ("HF_HOME", "$CACHE/huggingface", &["hub", "xet", "datasets", "modules"]),
    ("HF_HUB_CACHE", "", &[]),
    ("HF_DATASETS_CACHE", "", &[]),
    ("TORCH_HOME", "$CACHE/torch", &["hub", "kernels"]),
    ("TORCH_EXTENSIONS_DIR", "$CACHE/torch_extensions", &[]),
    ("TORCHINDUCTOR_CACHE_DIR", "", &[]),
    ("TRITON_CACHE_DIR", "", &[]),
    ("TRITON_HOME", "~", &[".triton"]),
    ("CUDA_CACHE_PATH", "~/.nv", &[]),
    ("CUPY_CACHE_DIR", "~/.cupy", &[]),
    ("JAX_COMPILATION_CACHE_DIR", "", &[]),
    ("VLLM_CACHE_ROOT", "$CACHE/vllm", &[]),
    ("PYTHONPYCACHEPREFIX", "", &[]),
    ("PIP_CACHE_DIR", "$CACHE/pip", &[]),
    ("UV_CACHE_DIR", "$CACHE/uv", &[]),
];
/// Prefixes of the names that Python and Hugging Face give their cache folders, wherever those are.
const PREFIXES: [&str; 3] = ["__pycache__", "models--", "datasets--"];

pub struct Caches {
    /// Folders that hold only cached files.
    certain: Vec<PathBuf>,
    /// The parents of some `certain` folders, such as `~/.cache/huggingface`.
    homes: Vec<PathBuf>,
    /// Caches that may hold results too: `~/.cache`, or all of `/scratch` if a variable names that.
    likely: Vec<PathBuf>,
    working_folder: PathBuf,
    temporary_folder: PathBuf,
}

/// `path` without links, though its last parts may not exist yet.
fn real(path: &Path) -> PathBuf {
    let missing = || Some(real(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(missing).unwrap_or_else(|| path.into())
}

/// Whether the folder that `variable` names is called after a word of it, as in `TRITON_CACHE_DIR=/fast/triton`.
fn is_called_after(variable: &str, folder: &Path) -> bool {
    let last = folder.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    variable.split('_').filter(|word| !["DIR", "PATH", "ROOT"].contains(word)).any(|word| last.contains(word))
}

impl Caches {
    pub fn of_user() -> Self {
        let (mut certain, mut homes) = (Vec::new(), Vec::new());
        let mut likely = Vec::from_iter(folders::user_cache().as_deref().map(real));
        let working_folder = std::env::current_dir().unwrap_or_default();
        for (variable, usual, inside) in KNOWN {
            let set = folders::setting(variable).map(|folder| real(&working_folder.join(folder)));
            let usual = match usual.strip_prefix("$CACHE/") {
                Some(rest) => folders::user_cache().map(|cache| cache.join(rest)),
                None => Some(folders::expand_home(usual)).filter(|folder| folder.is_absolute()),
            };
            match set.clone().or(usual.as_deref().map(real)) {
                Some(home) if !inside.is_empty() => {
                    certain.extend(inside.iter().map(|last| real(&home.join(last))));
                    homes.push(home);
                }
                Some(folder) if set.is_none() || is_called_after(variable, &folder) => certain.push(folder),
                folder => likely.extend(folder),
            }
        }
        certain.retain(|folder| !working_folder.starts_with(folder));
        Self { certain, homes, likely, working_folder, temporary_folder: real(&std::env::temp_dir()) }
    }

    /// Whether a component of `name` passes `test`. Those shared with the working folder say nothing, and are skipped.
    fn has_part(&self, name: &Path, test: impl Fn(&str) -> bool) -> bool {
        let shared = name.iter().zip(&self.working_folder).take_while(|(one, other)| one == other).count();
        name.iter().skip(shared).any(|part| test(&part.to_string_lossy().to_lowercase()))
    }

    /// Whether a new file of this name is surely a cache's, so that a real run may use it.
    pub fn holds(&self, name: &Path) -> bool {
        let is_inductors = |rest: &Path| rest.to_string_lossy().starts_with("torchinductor_");
        self.certain.iter().any(|folder| name.starts_with(folder))
            || name.strip_prefix(&self.temporary_folder).is_ok_and(is_inductors)
            || self.has_part(name, |part| PREFIXES.iter().any(|prefix| part.starts_with(prefix)))
    }

    pub fn is_home(&self, name: &Path) -> bool {
        self.homes.iter().any(|home| home == name)
    }

    /// Whether `name` looks like a cache file. It may be a checkpoint instead, so only rehearsals may use it.
    pub fn may_hold(&self, name: &Path) -> bool {
        let is_in = |folder: &PathBuf| name.starts_with(folder) && !self.working_folder.starts_with(folder);
        self.holds(name) || self.likely.iter().any(is_in) || self.has_part(name, |part| part.contains("cache"))
    }
}
