//! The functions that a loaded module exports, read from its memory. Its file may have been replaced since it was loaded.

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, GnuHashTable, ProgramHeader, Sym};
use object::{NativeEndian, Pod, StringTable, pod};
use std::collections::HashMap;

/// Addresses by name.
pub type Exports = HashMap<Vec<u8>, usize>;

/// The most bytes read of a symbol hash table, which is more than the largest framework's has.
const MAX_HASH_BYTES: u64 = 8 << 20;
const MAX_TABLE_BYTES: usize = 256 << 20;
const ENDIAN: NativeEndian = NativeEndian {};

fn list<T: Pod>(read: &impl Fn(u64, usize) -> Option<Vec<u8>>, address: u64, count: usize) -> Option<Vec<T>> {
    let bytes = count.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= MAX_TABLE_BYTES)?;
    Some(pod::slice_from_all_bytes(&read(address, bytes)?).ok()?.to_vec())
}

/// The functions exported by the 64-bit module at `start`. `read(address, bytes)` reads the module's memory.
pub fn exported_functions(start: usize, read: impl Fn(u64, usize) -> Option<Vec<u8>>) -> Option<Exports> {
    let (start, header) = (start as u64, list::<FileHeader64<NativeEndian>>(&read, start as u64, 1)?.pop()?);
    object::read::elf::FileHeader::is_supported(&header).then_some(())?;
    let (offset, count) = (header.e_phoff.get(ENDIAN), header.e_phnum.get(ENDIAN));
    let segments: Vec<ProgramHeader64<NativeEndian>> = list(&read, start.wrapping_add(offset), count.into())?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(ENDIAN) == kind);
    let bias = start.wrapping_sub(of_kind(elf::PT_LOAD).next()?.p_vaddr(ENDIAN));
    let place = |segment: &ProgramHeader64<_>| (bias.wrapping_add(segment.p_vaddr(ENDIAN)), segment.p_memsz(ENDIAN));
    let bytes_from = |address: u64| {
        of_kind(elf::PT_LOAD).map(place).find_map(|(first, bytes)| bytes.checked_sub(address.checked_sub(first)?))
    };
    let (address, bytes) = place(of_kind(elf::PT_DYNAMIC).next()?);
    let entries: Vec<Dyn64<NativeEndian>> = list(&read, address, bytes as usize / size_of::<Dyn64<NativeEndian>>())?;
    let value = |tag| entries.iter().find(|entry| entry.d_tag(ENDIAN) == tag).map(|entry| entry.d_val(ENDIAN));
    // The loader relocates the dynamic section's entries only if it is writable, so add the bias where it is missing.
    let table = |tag| value(tag).map(|at| if bytes_from(at).is_some() { at } else { at.wrapping_add(bias) });

    let hashes = table(elf::DT_GNU_HASH)?;
    let hashes = read(hashes, bytes_from(hashes)?.min(MAX_HASH_BYTES) as usize / 8 * 8)?;
    let hashes = GnuHashTable::<FileHeader64<NativeEndian>>::parse(ENDIAN, &hashes).ok()?;
    let count = hashes.symbol_table_length(ENDIAN).unwrap_or(0) as usize;
    let symbols: Vec<Sym64<NativeEndian>> = list(&read, table(elf::DT_SYMTAB)?, count)?;
    let names: Vec<u8> = list(&read, table(elf::DT_STRTAB)?, value(elf::DT_STRSZ)? as usize)?;
    let names = StringTable::new(&names[..], 0, names.len() as u64);
    let functions = symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(ENDIAN));
    let describe = |symbol: &Sym64<_>| {
        Some((symbol.name(ENDIAN, names).ok()?.to_vec(), bias.wrapping_add(symbol.st_value(ENDIAN)) as usize))
    };
    Some(functions.filter_map(describe).collect())
}

#[cfg(test)]
mod tests {
    use crate::proc;
    use std::os::unix::fs::FileExt;

    #[test]
    fn the_c_library_has_its_functions_where_the_loader_found_them() {
        let memory = std::fs::File::open("/proc/self/mem").expect("it is our own");
        let read = |address, bytes| {
            let mut content = vec![0; bytes];
            memory.read_exact_at(&mut content, address).ok().map(|()| content)
        };
        let is_libc = |it: &proc::Mapping| it.path.file_name().is_some_and(|name| name == "libc.so.6");
        let start = proc::mappings(proc::SELF).into_iter().find(is_libc).expect("it is loaded").range.start;
        let functions = super::exported_functions(start, read).expect("it is a module");
        assert_eq!(functions.get(&b"munmap"[..]), Some(&(libc::munmap as *const () as usize)));
        assert_eq!(super::exported_functions(start + 4096, read), None);
    }
}
