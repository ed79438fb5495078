//! Names for native addresses, from the files on disk. Never from a file that has been rebuilt since.

use super::debug_files;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolized};
use gpuleak_recording::notes::{Module, Name};
use gpuleak_recording::read::open_regular;
use object::Object;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What identifies a file as it is now.
struct OnDisk {
    build_id: Vec<u8>,
    size_and_time: (u64, i64),
    source: Source<'static>,
}

/// Keeps the symbol tables it has read, so one serves all the recordings of a job.
pub struct Symbolizer {
    inner: blazesym::symbolize::Symbolizer,
    files: HashMap<PathBuf, Option<OnDisk>>,
}

impl Default for Symbolizer {
    fn default() -> Self {
        // blazesym's own demangler is an older one, which fails on more names.
        let inner =
            blazesym::symbolize::Symbolizer::builder().enable_demangling(false).enable_auto_reload(false).build();
        Self { inner, files: HashMap::new() }
    }
}

fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol)
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok());
    cpp.flatten().unwrap_or_else(|| symbol.into())
}

fn name(symbol: &str, code: Option<&CodeInfo>) -> Name {
    Name {
        function: (!symbol.is_empty()).then(|| demangle(symbol)),
        file: code.map(|code| code.to_path().to_string_lossy().into_owned()),
        line: code.and_then(|code| code.line).filter(|&line| line != 0),
    }
}

fn inspect(path: &Path) -> Option<OnDisk> {
    let opened = open_regular(path).ok()?;
    let file = opened.metadata().ok()?;
    // blazesym's own reader misses the build id of a library that has other notes before it, as PyTorch's do.
    let cache = object::ReadCache::new(opened);
    let build_id = object::File::parse(&cache).ok()?.build_id().ok()?.unwrap_or_default().to_vec();
    let modified_ns = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
    // By its real name, so that a file is read once however many names a recording has for it.
    let mut elf = Elf::new(path.canonicalize().ok()?);
    elf.debug_syms = debug_files::are_safe(&elf.path);
    Some(OnDisk { build_id, size_and_time: (file.len(), modified_ns), source: Source::Elf(elf) })
}

impl Symbolizer {
    /// The functions at `offset`, innermost first; none if the file has no symbol there. The error says why the file
    /// cannot be used.
    pub(super) fn names_at(&mut self, path: &Path, module: &Module, offset: u64) -> Result<Vec<Name>, &'static str> {
        let file = self.files.entry(path.into()).or_insert_with(|| inspect(path)).as_ref().ok_or("not found here")?;
        match module.size_and_time {
            None if module.build_id.is_empty() => return Err("it has no build id"),
            Some(recorded) if recorded != file.size_and_time => return Err("rebuilt since"),
            _ if file.build_id != *module.build_id => return Err("rebuilt since"),
            _ => {}
        }
        let symbolized = self.inner.symbolize_single(&file.source, Input::VirtOffset(offset));
        let Symbolized::Sym(symbol) = symbolized.map_err(|_| "its symbols are unreadable")? else {
            return Ok(Vec::new());
        };
        let inlined = symbol.inlined.iter().rev().map(|inlined| name(&inlined.name, inlined.code_info.as_ref()));
        Ok(inlined.chain([name(&symbol.name, symbol.code_info.as_deref())]).collect())
    }
}
