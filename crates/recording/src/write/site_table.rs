//! Finding the site of a stack, in a file that stays small although a program makes new stacks for ever.
//!
//! Each function of a test suite, and each path through a recursion, is a new stack. Nearly all soon hold nothing. Past
//! [`KEPT_IDLE_SITES`] of those, the one that has been idle longest is folded into a row without a stack, and its records
//! serve the next new stack. From then on a recursion is folded too: a new stack keeps each frame only once.

use super::reuse::SpareStacks;
use super::{NativeFrame, Writer, lock};
use crate::{RecordId, SiteKind, SiteOrigin};
use foldhash::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

/// Several times the stacks of a large model's step, so that those are never folded.
pub const KEPT_IDLE_SITES: usize = 4096;
const LEAST_SITES_BETWEEN_SEARCHES: usize = 1024;

/// All that tells one site from another.
#[derive(Clone, Debug, Hash)]
pub struct SiteStack {
    /// What its blocks are.
    pub kind: SiteKind,
    /// The allocating thread's Python frames, innermost first.
    pub python: Vec<RecordId>,
    /// Its native frames, innermost first.
    pub native: Vec<NativeFrame>,
    /// See [`SiteOrigin::carried`].
    pub carried: RecordId,
    /// See [`SiteOrigin::call`].
    pub call: RecordId,
}

impl SiteStack {
    fn key(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one(self)
    }
}

/// Keeps only the innermost of equal frames.
pub fn fold_recursion<T: Copy + Eq + Hash>(frames: &mut Vec<T>) {
    let mut seen = HashSet::default();
    frames.retain(|&frame| seen.insert(frame));
}

/// Every site, by its stack.
#[derive(Default)]
pub struct SiteTable(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_key: HashMap<u64, RecordId>,
    keys: HashMap<RecordId, u64>,
    /// For each kind, the row that counts folded stacks and those that found no room.
    stackless: HashMap<SiteKind, RecordId>,
    /// The sites to fold, taken from the end, each with its count of allocations when it was chosen.
    foldable: HashMap<SiteKind, Vec<(RecordId, u64)>>,
    spare_stacks: SpareStacks,
    added_since_search: usize,
    is_folding: bool,
}

impl SiteTable {
    /// Finds or adds a stack's site. `forget` is called when sites that were returned earlier must no longer be used
    /// without asking again. `remember` gets the site before any later `forget`.
    pub fn site_of(
        &self,
        writer: &Writer,
        mut stack: SiteStack,
        forget: impl FnOnce(),
        remember: impl FnOnce(RecordId),
    ) -> RecordId {
        let mut table = lock(&self.0);
        if table.is_folding && !table.by_key.contains_key(&stack.key()) {
            fold_recursion(&mut stack.python);
            fold_recursion(&mut stack.native);
        }
        let key = stack.key();
        let site = match table.by_key.get(&key) {
            Some(&known) => {
                // A call that fails allocates nothing, and so would leave the site looking idle.
                table.foldable.get_mut(&stack.kind).into_iter().for_each(|sites| sites.retain(|it| it.0 != known));
                known
            }
            None => table.add(writer, &stack, key, forget),
        };
        remember(site);
        site
    }

    /// Whether there have been so many stacks that some are folded.
    pub fn is_folding(&self) -> bool {
        lock(&self.0).is_folding
    }
}

impl Table {
    fn add(&mut self, writer: &Writer, stack: &SiteStack, key: u64, forget: impl FnOnce()) -> RecordId {
        self.added_since_search += 1;
        if self.added_since_search >= LEAST_SITES_BETWEEN_SEARCHES.max(self.keys.len() / 8)
            && self.choose_foldable(writer)
        {
            forget();
        }
        let reused = self.fold_one(writer, stack.kind);
        let site = self.origin_of(writer, stack).map(|origin| match reused {
            Some(site) => writer.give_origin(site, origin),
            None => writer.add_site(stack.kind, origin),
        });
        let Some(site) = site.filter(|site| site.is_some()) else { return self.stackless_row(writer, stack.kind) };
        self.by_key.insert(key, site);
        self.keys.insert(site, key);
        site
    }

    /// Stores the frames, in records that belong to one site alone. `None` if there is no room.
    fn origin_of(&mut self, writer: &Writer, stack: &SiteStack) -> Option<SiteOrigin> {
        let python = self.spare_stacks.store_python(writer, &stack.python)?;
        let native = self.spare_stacks.store_native(writer, &stack.native)?;
        Some(SiteOrigin { python, native, carried: stack.carried, call: stack.call })
    }

    fn stackless_row(&mut self, writer: &Writer, kind: SiteKind) -> RecordId {
        *self.stackless.entry(kind).or_insert_with(|| writer.add_site(kind, SiteOrigin::default()))
    }

    /// Picks the idle sites to fold, and says whether there are any.
    fn choose_foldable(&mut self, writer: &Writer) -> bool {
        self.added_since_search = 0;
        self.foldable.clear();
        for idle in writer.idle_sites(self.keys.keys().copied()).into_iter().skip(KEPT_IDLE_SITES) {
            self.foldable.entry(idle.kind).or_default().push((idle.site, idle.allocations));
            self.is_folding = true;
        }
        !self.foldable.is_empty()
    }

    /// Empties a site for reuse. It keeps its kind, so that a thread which still has it counts in the right totals.
    fn fold_one(&mut self, writer: &Writer, kind: SiteKind) -> Option<RecordId> {
        loop {
            let (site, allocations) = self.foldable.get_mut(&kind)?.pop()?;
            let row = Some(self.stackless_row(writer, kind)).filter(|row| row.is_some())?;
            if let Some(origin) = writer.fold_site(site, allocations, row) {
                self.keys.remove(&site).map(|key| self.by_key.remove(&key));
                self.spare_stacks.add(writer, origin);
                return Some(site);
            }
        }
    }
}
