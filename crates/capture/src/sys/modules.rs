//! The executable and libraries that are loaded now.

use super::find_object::{self, Answer};
use super::fork;
use gpuleak_linux::elf::{self, Exports};
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[unsafe(link_section = "hot_statics")]
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// A loaded module. The loader keeps it mapped for as long as it is borrowed.
pub struct Loaded<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    /// What was added to the addresses in its file.
    pub bias: usize,
    headers: &'a [libc::Elf64_Phdr],
    loads: u64,
    unloads: u64,
}

/// A word that the loader fills with a symbol's address.
pub struct Binding<'a> {
    /// The module's string table, from this symbol's name on.
    pub name: &'a [u8],
    pub slot: usize,
    /// The word is the initial value of a variable or constant, and not an entry of the table that calls go through.
    pub is_data: bool,
}

impl<'a> Loaded<'a> {
    /// # Safety
    /// `info` must describe a module that stays loaded.
    unsafe fn new(info: &'a libc::dl_phdr_info) -> Self {
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            Self {
                path: if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) },
                bias: info.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                loads: info.dlpi_adds,
                unloads: info.dlpi_subs,
            }
        }
    }

    fn ranges(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    /// From its first byte to its last.
    pub fn range(&self) -> Range<usize> {
        self.ranges(libc::PT_LOAD).reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// Its bytes from `address` to the end of that segment.
    pub fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let segment = self.ranges(libc::PT_LOAD).find(|segment| segment.contains(&address))?;
        // SAFETY: the range lies in a loaded segment.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    /// The index of its unwind information.
    pub fn eh_frame_header(&self) -> Option<&'a [u8]> {
        self.bytes_from(self.ranges(libc::PT_GNU_EH_FRAME).next()?.start)
    }

    /// Its GNU build id.
    pub fn build_id(&self) -> Option<&'a [u8]> {
        const NT_GNU_BUILD_ID: usize = 3;
        self.ranges(libc::PT_NOTE).find_map(|range| {
            let mut notes = self.bytes_from(range.start)?.get(..range.len())?;
            loop {
                let field = |index: usize| Some(u32::from_le_bytes(*notes.get(index * 4..)?.first_chunk()?) as usize);
                let (name_bytes, data_bytes, kind) = (field(0)?, field(1)?, field(2)?);
                let data = notes.get(12 + name_bytes.next_multiple_of(4)..)?;
                if kind == NT_GNU_BUILD_ID && notes[12..].starts_with(b"GNU\0") {
                    return data.get(..data_bytes);
                }
                notes = data.get(data_bytes.next_multiple_of(4)..)?;
            }
        })
    }

    /// Whether its path contains `part`.
    pub fn path_contains(&self, part: &str) -> bool {
        self.path.to_bytes().windows(part.len()).any(|window| window == part.as_bytes())
    }

    /// Whether its file name starts with `prefix`.
    pub fn is_named(&self, prefix: &str) -> bool {
        file_name(self.path).starts_with(prefix.as_bytes())
    }

    /// Its file name.
    pub fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(file_name(self.path))
    }

    fn dynamic_entries(&self, tag: usize) -> impl Iterator<Item = usize> {
        let dynamic = self.ranges(libc::PT_DYNAMIC).next().and_then(|it| self.bytes_from(it.start)?.get(..it.len()));
        let entries = dynamic.unwrap_or_default().as_chunks().0.chunks_exact(2);
        entries.filter(move |entry| entry[0] == tag.to_ne_bytes()).map(|entry| usize::from_ne_bytes(entry[1]))
    }

    fn dynamic_entry(&self, tag: usize) -> Option<usize> {
        self.dynamic_entries(tag).next()
    }

    /// Whether the loader had to load the library with this file name for it.
    pub fn needs(&self, library: &[u8]) -> bool {
        const DT_NEEDED: usize = 1;
        let name_at = |offset: usize| CStr::from_bytes_until_nul(self.dynamic_names()?.get(offset..)?).ok();
        self.dynamic_entries(DT_NEEDED).filter_map(name_at).any(|name| file_name(name) == library)
    }

    /// Its bytes from the start of one of the loader's tables.
    fn dynamic_table(&self, tag: usize) -> Option<&'a [u8]> {
        // The loader adds the bias to the entry only where it can write to it.
        let table = self.dynamic_entry(tag)?;
        self.bytes_from(table).or_else(|| self.bytes_from(table.wrapping_add(self.bias)))
    }

    /// The names of the libraries that it needs and the symbols that it imports and exports, each ended by a zero.
    pub fn dynamic_names(&self) -> Option<&'a [u8]> {
        const DT_STRTAB: usize = 5;
        const DT_STRSZ: usize = 10;
        self.dynamic_table(DT_STRTAB)?.get(..self.dynamic_entry(DT_STRSZ)?)
    }

    /// Every word that the loader binds to a symbol.
    pub fn bindings(&self) -> impl Iterator<Item = Binding<'a>> {
        /// `R_X86_64_64` and `R_AARCH64_ABS64`.
        const DATA_KINDS: [usize; 2] = [1, 257];
        const DT_SYMTAB: usize = 6;
        /// The tags of the address and size of the relocations for calls, and of all others.
        const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
        /// The size of a relocation, and of a symbol.
        const ENTRY_BYTES: usize = 24;
        let (symbols, names) = (self.dynamic_table(DT_SYMTAB), self.dynamic_names());
        let field = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
        let binding_of = move |relocation: &[u8]| {
            let symbol = field(relocation, 12).filter(|&symbol| symbol != 0)?;
            Some(Binding {
                name: names?.get(field(symbols?, symbol * ENTRY_BYTES)?..)?,
                slot: self.bias.wrapping_add(usize::from_le_bytes(*relocation.first_chunk()?)),
                is_data: DATA_KINDS.contains(&field(relocation, 8)?),
            })
        };
        RELOCATIONS
            .into_iter()
            .filter_map(|(table, size)| self.dynamic_table(table)?.get(..self.dynamic_entry(size)?))
            .flat_map(move |table| table.chunks_exact(ENTRY_BYTES).filter_map(binding_of))
    }

    /// The words that the loader binds to any of these symbols.
    pub fn slots_of(&self, wanted: &[&CStr]) -> impl Iterator<Item = usize> {
        let is_wanted = |it: &Binding| wanted.iter().any(|wanted| it.name.starts_with(wanted.to_bytes_with_nul()));
        self.bindings().filter(is_wanted).map(|binding| binding.slot)
    }

    /// The functions that it exports.
    pub fn exports(&self) -> Exports {
        let read = |address: u64, bytes: usize| Some(self.bytes_from(address as usize)?.get(..bytes)?.to_vec());
        elf::exported_functions(self.range().start, read).unwrap_or_default()
    }

    /// Its segments of variables.
    pub fn data(&self) -> impl Iterator<Item = Range<usize>> {
        let is_writable =
            self.headers.iter().filter(|it| it.p_type == libc::PT_LOAD).map(|it| it.p_flags & libc::PF_W != 0);
        self.ranges(libc::PT_LOAD).zip(is_writable).filter_map(|(range, is_writable)| is_writable.then_some(range))
    }

    /// Whether it has the loader bind any of these symbols.
    pub fn links_to(&self, wanted: &[&CStr]) -> bool {
        self.slots_of(wanted).next().is_some()
    }

    /// The data that the loader has filled in and then made read-only.
    pub fn relocated(&self) -> Range<usize> {
        self.ranges(libc::PT_GNU_RELRO).next().unwrap_or_default()
    }

    /// The methods of the C++ class with this mangled name, followed by other constants. That needs no symbol: a table
    /// starts with a zero and the address of its type's description, whose second word is the address of the name.
    pub fn methods_of(&self, class: &CStr) -> Option<&'a [usize]> {
        let range = self.relocated();
        // SAFETY: any bytes are a valid word.
        let (_, words, _) = unsafe { self.bytes_from(range.start)?.get(..range.len())?.align_to::<usize>() };
        let name_of = |description: usize| {
            let index = description.checked_sub(words.as_ptr() as usize)? / size_of::<usize>();
            self.bytes_from(*words.get(index + 1)?)
        };
        let is_start =
            |it: &[usize]| it[0] == 0 && name_of(it[1]).is_some_and(|name| name.starts_with(class.to_bytes_with_nul()));
        words.get(words.windows(2).position(is_start)? + 2..)
    }
}

pub fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The first `Some` that `visit` gives. It runs under the loader's lock, so it must call neither loader nor driver.
pub fn find_map<R>(mut visit: impl FnMut(&Loaded) -> Option<R>) -> Option<R> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _size: usize, is_done: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `is_done` is the pointer given below.
        unsafe { (*is_done.cast::<Visit>())(&*info).into() }
    }

    let mut answer = None;
    let mut is_done: Visit = &mut |info| {
        // SAFETY: the loader's lock keeps the module loaded, and a broken loader unloads nothing.
        let module = unsafe { Loaded::new(info) };
        catch_unwind(AssertUnwindSafe(|| answer = visit(&module))).is_err() || answer.is_some()
    };
    if let Some(mut all) = find_object::all_of_a_broken_loader() {
        all.any(|info| is_done(&info));
    } else {
        let _no_fork = fork::HeldOff::new();
        // SAFETY: `is_done` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut is_done).cast()) };
    }
    answer
}

/// How many modules have been loaded so far, also those that are gone.
pub fn loads() -> u64 {
    find_map(|module| Some(module.loads)).unwrap_or(0)
}

/// Visits the modules with these numbers in load order, and none that came later. Each later module that was unloaded
/// makes the visit miss one of them, and each of them that was unloaded makes it include an earlier one.
/// `visit` runs under the loader's lock, as for [`find_map`].
pub fn visit_loaded(numbers: Range<u64>, mut visit: impl FnMut(&Loaded)) {
    let mut position = 0;
    // New modules join the end of the list. Inside a visit the list stands still, and the lock may be taken again.
    find_map(|first| {
        let count = paths().len() as u64;
        let from_the_end = |number: u64| count.saturating_sub(first.loads.saturating_sub(number));
        let positions = from_the_end(numbers.start)..from_the_end(numbers.end);
        find_map(|module| {
            positions.contains(&position).then(|| visit(module));
            position += 1;
            None::<()>
        });
        Some(())
    });
}

/// Looks at the module that holds `address`, which is in use. `inspect` must call neither loader nor driver.
pub fn with_module_at<R>(address: usize, mut inspect: impl FnMut(&Loaded) -> R) -> Option<R> {
    let mut visit = |module: &Loaded| module.bytes_from(address).map(|_| inspect(module));
    match find_object::at(address) {
        // SAFETY: a module whose code is in use is not unloaded.
        Answer::Module(info) => visit(&unsafe { Loaded::new(&info) }),
        Answer::NoModule => None,
        Answer::Unknown => find_map(visit),
    }
}

/// The path of every module.
pub fn paths() -> Vec<CString> {
    let mut paths = Vec::new();
    find_map(|module| {
        paths.push(module.path.to_owned());
        None::<()>
    });
    paths
}

/// The addresses of gpuleak's own code.
#[inline]
pub fn own_range() -> Range<usize> {
    unsafe extern "C" {
        static __ehdr_start: u8;
    }
    // The linker puts zero-initialised data after all code.
    &raw const __ehdr_start as usize..&raw const UNLOADS as usize
}

/// Whether the calling thread has this library's thread-locals yet. Only for the library's constructor, as it does not
/// hold off `fork`: that would use them.
pub fn has_own_thread_locals() -> bool {
    extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader describes a module that it keeps loaded meanwhile.
        let info = unsafe { &*info };
        c_int::from(info.dlpi_addr as usize == own_range().start && !info.dlpi_tls_data.is_null())
    }
    // SAFETY: the callback uses no data of ours. The result is that of its last call.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) != 0 }
}

/// Changes whenever a library is unloaded. Part of the key of everything that is cached by address.
#[inline]
pub fn unloads() -> u64 {
    UNLOADS.load(Relaxed)
}

pub fn count_unloads() {
    UNLOADS.fetch_max(find_map(|module| Some(module.unloads)).unwrap_or(0), Relaxed);
}
