//! How much of a recording is taken in, so that no file costs more than a gigabyte and a few seconds. Only a file that
//! is damaged, or made to harm its reader, reaches the limits on single things.

/// Longer texts are cut. The writer never stores a longer one.
pub const TEXT_BYTES: u64 = 1024;
/// The longest name of a CUDA call, which is copied for each site.
pub const CALL_NAME_BYTES: u64 = 128;
/// The most frames of one stack: twice the writer's limit for Python frames.
pub const STACK_FRAMES: usize = 1024;
pub const CRASH_BYTES: u64 = 64 << 10;
/// Later sites are added up in rows without a stack.
pub const SITES: usize = 200_000;
/// The most kinds of site, each with one row without a stack. It also limits the accounts.
pub const KINDS: usize = 1024;
pub const SHARES_OF_A_SITE: usize = 64;
pub const MODULES: usize = 10_000;
/// The budget for all notes together, as [`note_cost_bytes`] counts it.
pub const NOTES_BYTES: usize = 192 << 20;
/// The largest size of a note that has no list of sites and no source.
pub const SMALL_NOTE_BYTES: usize = 128 << 10;
/// The most notes of a kind of which the writer keeps only the first and last few.
pub const SNAPSHOTS: usize = 40;
/// The most notes of any other kind.
pub const NOTES_OF_A_KIND: usize = 1000;
pub const OWN_NAMES: usize = 100;
pub const HOLDERS_OF_A_SITE: usize = 32;
pub const TRIALS: usize = 64;
pub const HOLDER_PATH_BYTES: usize = 512;

/// About the most memory that parsing this JSON can take. `{},` becomes a structure, whatever it leaves out.
pub fn note_cost_bytes(json: &[u8]) -> usize {
    json.iter().map(|&byte| 1 + 16 * usize::from(byte == b',') + 64 * usize::from(byte == b'{')).sum()
}

/// Adds to a list. `None` if it is full.
pub fn push<T>(list: &mut Vec<T>, item: T, limit: usize) -> Option<()> {
    (list.len() < limit).then(|| list.push(item))
}
