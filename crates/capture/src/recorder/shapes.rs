//! Each site's largest array: its shape, module and autograd node. They are read only at a new high-water mark.

use super::{Budget, Recorder};
use crate::python;
use crate::sys::peek;
use crate::sys::thread::{self, Making};
use foldhash::HashMap;
use gpuleak_ledger::lock;
use gpuleak_recording::notes::{ModuleName, Note, Shapes, SiteShape};
use gpuleak_recording::write::NoteRing;
use gpuleak_recording::{RecordId, Shape};
use std::cmp::Reverse;
use std::sync::Mutex;

const NOTED_SITES: usize = 1000;
/// A pool leaves up to this much of a block unused.
const MOST_SLACK_BYTES: u64 = (1 << 20) + 512;

#[derive(Default)]
pub struct SiteShapes {
    known: Mutex<Known>,
    budget: Budget<100, 1>,
}

#[derive(Default)]
struct Known {
    sites: HashMap<RecordId, Largest>,
    /// The modules' names by address, from the latest walk that found any.
    modules: HashMap<usize, ModuleName>,
    has_changed: bool,
    notes: u64,
    ring: NoteRing,
}

#[derive(Default)]
struct Largest {
    noted: SiteShape,
    /// The most that the site has held.
    most_bytes: u64,
    /// The address of the module that it was last seen in.
    latest_module: usize,
    /// The module and size of the site's latest gain within one step, and how many gains in a row have had both.
    repeated: ((usize, u64), u32),
    /// Its first and its latest module, until a walk has named them.
    unnamed: [Option<usize>; 2],
}

impl Largest {
    /// Says whether the array is the site's largest. One with a shape goes before a workspace of any size.
    fn offer(&mut self, clock: u64, bytes: u64, shape: Option<Shape>) -> bool {
        let noted = &mut self.noted;
        let is_largest = (shape.is_some(), bytes) > (noted.shape.is_some(), noted.bytes);
        if is_largest {
            noted.former = noted.shape.is_some().then_some((noted.clock, noted.bytes));
            (noted.clock, noted.bytes, noted.shape) = (clock, bytes, shape);
        }
        is_largest
    }

    /// Whether a gain comes from a new call of the module. One operator may make a few tensors of one size.
    fn is_called_again(&mut self, module: usize, bytes: u64) -> bool {
        const ALIKE_OF_ONE_OPERATOR: u32 = 3;
        let (last, count) = self.repeated;
        self.repeated = ((module, bytes), if last == (module, bytes) { count.saturating_add(1) } else { 1 });
        self.repeated.1 > ALIKE_OF_ONE_OPERATOR
    }

    /// Merges in a module's name, since a loop over modules has one stack for all of them.
    fn add_module(&mut self, name: &ModuleName) {
        self.noted.module = Some(self.noted.module.as_ref().map_or_else(|| name.clone(), |known| known.or(name)));
    }
}

/// The shape of the tensor that this thread is making in a block of `bytes`.
pub fn shape_being_made(bytes: u64) -> Option<Shape> {
    let shape = Shape::of_pytorch(Making::dimensions()?, thread::current().making.get().type_code);
    // The type of a resized tensor is a guess, and strides may leave gaps.
    let fits = shape.bytes().is_some_and(|own| own <= bytes && bytes - own <= MOST_SLACK_BYTES.min(own.max(512)));
    Some(if fits { shape } else { Shape { dtype: None, ..shape } })
}

/// The innermost name of a mangled class, such as `MmBackward0` of `N5torch8autograd11MmBackward0E`.
fn class_name(mangled: &str) -> Option<&str> {
    let (mut rest, mut name) = (mangled.trim_start_matches(['*', 'N']), None);
    while let Some(digits @ 1..) = rest.find(|it: char| !it.is_ascii_digit()) {
        let (part, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        (name, rest) = (Some(part), after);
    }
    name
}

/// The running autograd node's class. Its vtable follows a pointer to `type_info`, whose second word is the name.
fn running_node() -> Option<String> {
    let word_at = |address: u64| peek(address, &mut [0]).first().copied();
    let name = word_at(word_at(thread::current().node_table.get().checked_sub(8)?)?.checked_add(8)?)?;
    let bytes: Vec<_> = peek(name, &mut [0; 16]).iter().flat_map(|word| word.to_le_bytes()).collect();
    class_name(&String::from_utf8_lossy(&bytes)).map(str::to_owned)
}

impl Recorder {
    /// Has `change` work on what is known of a site, and say whether it changed that.
    fn change_largest(&self, site: RecordId, change: impl FnOnce(&mut Largest, &HashMap<usize, ModuleName>) -> bool) {
        let Known { sites, modules, has_changed, .. } = &mut *lock(&self.shapes.known);
        let largest = sites.entry(site).or_default();
        if !largest.noted.site.is_some() || largest.noted.clock < self.writer.first_allocation_clock(site) {
            let noted = SiteShape { site, clock: self.writer.clock(), ..SiteShape::default() };
            (*largest, *has_changed) = (Largest { noted, ..Largest::default() }, true);
        }
        largest.most_bytes = largest.most_bytes.max(self.writer.live(site).bytes);
        *has_changed |= change(largest, modules);
    }

    /// Notes a tensor of PyTorch's that this thread is making. `bytes` is 0 for a failed request. `gains_again` says
    /// that its site holds more blocks than ever, and did so before in what seems to be the same step.
    #[cold]
    pub(super) fn note_tensor(&self, site: RecordId, bytes: u64, gains_again: bool) {
        let module = python::interpreter().and_then(|it| it.module_calls()).map(|calls| calls.innermost);
        let mut is_new_call = false;
        self.change_largest(site, |largest, modules| {
            is_new_call = gains_again && module.is_some_and(|module| largest.is_called_again(module, bytes));
            let is_largest = largest.offer(self.writer.clock(), bytes, shape_being_made(bytes).filter(|_| bytes > 0));
            if is_largest && largest.noted.node.is_none() {
                largest.noted.node = running_node();
            }
            let Some(address) = module.filter(|&address| address != largest.latest_module) else { return is_largest };
            largest.latest_module = address;
            match modules.get(&address) {
                Some(name) => largest.add_module(name),
                None => largest.unnamed[usize::from(largest.unnamed[0].is_some())] = module,
            }
            true
        });
        if is_new_call {
            self.writer.count_gain_of_new_call(site);
        }
    }

    /// Notes the shape of an array that a walk has found.
    pub fn note_shape(&self, site: RecordId, bytes: u64, shape: Shape) {
        self.change_largest(site, |largest, _| largest.offer(self.writer.clock(), bytes, Some(shape)));
    }

    /// The size of the largest array of a site whose shape has been noted.
    pub fn largest_noted_bytes(&self, site: RecordId) -> u64 {
        lock(&self.shapes.known).sites.get(&site).map_or(0, |largest| largest.noted.bytes)
    }

    /// Takes the modules that a walk has found.
    pub fn name_modules(&self, found: HashMap<usize, ModuleName>) {
        let Known { sites, modules, has_changed, .. } = &mut *lock(&self.shapes.known);
        for largest in sites.values_mut() {
            let named = largest.unnamed.each_mut().map(|slot| found.get(&slot.take_if(|it| found.contains_key(it))?));
            for name in named.into_iter().flatten() {
                largest.add_module(name);
                *has_changed = true;
            }
        }
        if !found.is_empty() {
            *modules = found;
        }
    }

    pub fn module_name(&self, address: usize) -> Option<ModuleName> {
        lock(&self.shapes.known).modules.get(&address).cloned()
    }

    pub fn store_shapes(&self) {
        let known = &mut *lock(&self.shapes.known);
        if std::mem::take(&mut known.has_changed) {
            let mut sites: Vec<_> = known.sites.values().collect();
            // A site whose only request failed has held nothing, and matters most.
            sites.sort_unstable_by_key(|it| (it.noted.bytes > 0, Reverse(it.most_bytes), it.noted.site));
            known.notes += 1;
            let sites = sites.into_iter().take(NOTED_SITES).map(|it| it.noted.clone()).collect();
            self.writer.add_note_to(&mut known.ring, &Note::Shapes(Shapes { number: known.notes, sites }));
        }
    }

    pub(super) fn store_shapes_if_cheap(&self) {
        self.shapes.budget.spend(&self.writer, || self.store_shapes());
    }
}

#[cfg(test)]
mod tests {
    use super::class_name;

    #[test]
    fn a_nodes_name_is_its_innermost_one_before_any_template_arguments() {
        assert_eq!(class_name("N5torch8autograd9generated14AddmmBackward0E\0N3abc"), Some("AddmmBackward0"));
        assert_eq!(class_name("N5torch8autograd7CppNodeIN3ops3FooEEE\0"), Some("CppNode"));
        assert_eq!([class_name("N99shortE"), class_name("")], [None, None]);
    }
}
