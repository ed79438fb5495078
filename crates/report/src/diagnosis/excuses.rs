//! Growth that is no leak, judged by what the blocks are for and by what the rest of the program was doing.

use super::cutoff::Cutoff;
use super::growth::Growth;
use super::loops::Loops;
use super::other_pools::frees_in_waiting;
use super::{NamedRecording, NamedSite};
use crate::model::{Place, Purpose};
use foldhash::{HashMap, HashSet};
use gpuleak_recording::{Layer, Range, RecordId};
use std::cell::RefCell;

/// Growth spread over many stacks of one line needs more rises, or a helper that is called a few times would be a leak.
const MIN_SPREAD_RISES: usize = 16;
/// Blocks of random sizes set a few records by chance, so growth without more blocks needs this many rises.
const MIN_REGROWN_RISES: usize = 24;
/// Fewer launches than this say nothing about when the work was done.
const TELLING_LAUNCHES: u64 = 16;
/// A line that keeps this many regrown blocks keeps one for each layer.
const PER_LAYER_BLOCKS: u64 = 4;

pub struct Excuses<'a> {
    run: &'a NamedRecording<'a>,
    loops: Loops<'a>,
    weight_blocks: u64,
    /// The lines at which some stack took a library's workspace just once.
    one_off_workspaces: HashSet<&'a Place>,
    /// Those of the busiest sites, which are compared with every growth.
    histories: RefCell<HashMap<RecordId, Vec<Range>>>,
}

/// One growth under judgement.
pub struct Growing<'a, 'b> {
    pub sites: &'b [NamedSite<'a>],
    pub growth: Growth,
    /// The last allocation of these sites.
    pub until: u64,
    pub cutoff: &'b Cutoff,
}

impl Growing<'_, '_> {
    fn blocks(&self) -> u64 {
        self.cutoff.kept_by(self.sites).blocks
    }

    fn is_for(&self, purposes: &[Purpose]) -> bool {
        self.sites.iter().all(|named| purposes.contains(&named.purpose))
    }

    fn most_blocks_clock(&self) -> u64 {
        self.sites.iter().map(|named| named.site.most_blocks_clock).max().unwrap_or(0)
    }

    /// Whether the blocks got larger, not more.
    fn is_regrown(&self) -> bool {
        self.most_blocks_clock() < self.growth.since + self.growth.length() / 2
    }

    fn was_released(&self) -> bool {
        self.sites.iter().all(|named| self.cutoff.follows_final_release(named.site))
    }
}

fn has_no_kernels_between(NamedSite { site, .. }: &NamedSite) -> bool {
    site.last_allocation_launches.saturating_sub(site.first_allocation_launches) < TELLING_LAUNCHES
}

impl<'a> Excuses<'a> {
    pub fn new(run: &'a NamedRecording) -> Self {
        let weights = run.sites().filter(|named| named.purpose == Purpose::Weights && named.site.kind.is_in_use());
        let weight_blocks =
            weights.fold(0u64, |sum, named| sum.saturating_add(named.site.after_last_allocation.blocks));
        let is_one_off = |it: &NamedSite| it.purpose == Purpose::Workspace && it.site.allocated.blocks == 1;
        let one_off_workspaces = run.sites().filter(is_one_off).map(|it| &*it.located.place).collect();
        Self { run, loops: Loops::of(run), weight_blocks, one_off_workspaces, histories: RefCell::default() }
    }

    pub fn cover(&self, growing: &Growing) -> bool {
        let excuses = [
            Self::has_levelled_off,
            Self::is_thin,
            Self::is_set_up,
            Self::is_a_library_starting,
            Self::is_closing_phase,
            Self::is_loading,
            Self::is_one_pass,
            Self::follows_the_input,
        ];
        excuses.iter().any(|excuse| excuse(self, growing))
    }

    /// A cache that is full: the loop went on, and the growth did not.
    fn has_levelled_off(&self, growing: &Growing) -> bool {
        let end_of_loop = self.loops.end_around(&growing.growth).unwrap_or(0).min(growing.cutoff.clock);
        let (growth, end) = (&growing.growth, growing.until.max(end_of_loop));
        // Where sizes vary, the bytes of a full cache still wander upwards, but its number of blocks does not.
        let pause = (growth.length() / 10).max(growth.length() / growth.rises as u64 * 3);
        !growth.goes_on_at(end) || !growing.is_regrown() && end.saturating_sub(growing.most_blocks_clock()) > pause
    }

    fn is_thin(&self, growing: &Growing) -> bool {
        growing.is_regrown() && growing.growth.rises < MIN_REGROWN_RISES
            || growing.sites.len() > 1
                && (growing.growth.rises < MIN_SPREAD_RISES || self.loops.around(&growing.growth).is_empty())
    }

    /// Buffers allocated before the kernels that use them, or in one go and then freed one by one.
    fn is_set_up(&self, growing: &Growing) -> bool {
        let launches = growing.cutoff.launches;
        let later_launches = launches
            .saturating_sub(growing.sites.iter().map(|named| named.site.last_allocation_launches).max().unwrap_or(0));
        let is_in_one_go = |named: &NamedSite| {
            let site = named.site;
            // A framework frees whatever is dropped, so that shows nothing.
            let is_freed_by_hand = site.kind.layer == Layer::Cuda && frees_in_waiting(named) == 0;
            is_freed_by_hand && has_no_kernels_between(named)
        };
        later_launches >= TELLING_LAUNCHES.max(launches / 2)
            || growing.sites.iter().all(is_in_one_go)
                && growing.was_released()
                && self.loops.around(&growing.growth).is_empty()
    }

    /// One call that loops inside, as NCCL does over its channels. A call that is repeated repeats all its stacks.
    fn is_a_library_starting(&self, growing: &Growing) -> bool {
        growing.is_for(&[Purpose::Workspace])
            && growing.sites.iter().all(has_no_kernels_between)
            && self.loops.around(&growing.growth).is_empty()
            && growing.sites.first().is_some_and(|first| self.one_off_workspaces.contains(&*first.located.place))
    }

    /// Such as collecting predictions after training. A late leak grows while the main loop goes on.
    fn is_closing_phase(&self, growing: &Growing) -> bool {
        let is_short = growing.growth.length() < growing.cutoff.clock / if growing.was_released() { 2 } else { 8 };
        is_short && !growing.cutoff.is_error() && !self.loops.main_loop_runs_through(&growing.growth)
    }

    fn ran_alone(&self, growing: &Growing, purposes: &[Purpose]) -> bool {
        let is_alike = |other: &NamedSite| other.purpose == Purpose::Workspace || purposes.contains(&other.purpose);
        growing.is_for(purposes) && self.loops.around(&growing.growth).iter().all(is_alike)
    }

    /// Weights or optimizer state arriving, with no other work in between.
    fn is_loading(&self, growing: &Growing) -> bool {
        self.ran_alone(growing, &[Purpose::Weights, Purpose::OptimizerState])
    }

    /// One forward or backward pass keeps something for every layer, but no more than the model has layers for.
    fn is_one_pass(&self, growing: &Growing) -> bool {
        growing.blocks() <= self.weight_blocks.saturating_mul(2)
            && (self.ran_alone(growing, &[Purpose::Activations]) || self.ran_alone(growing, &[Purpose::Gradients]))
    }

    /// The same few blocks, replaced by larger ones as a sequence gets longer: a key-value cache. An array that results
    /// are appended to is regrown too, but nothing else grows with it.
    fn follows_the_input(&self, growing: &Growing) -> bool {
        let growth = &growing.growth;
        growing.is_regrown()
            && (growing.blocks() >= PER_LAYER_BLOCKS
                || growing.is_for(&[Purpose::Activations])
                || self.loops.around(growth).iter().any(|other| self.has_growing_temporaries(other, growth)))
    }

    fn has_growing_temporaries(&self, named: &NamedSite, growth: &Growth) -> bool {
        let mut histories = self.histories.borrow_mut();
        let history = &*histories.entry(named.site.id).or_insert_with(|| self.run.recording.history(named.site));
        let range_in = |from_eighth: u64, to_eighth: u64| {
            let [from, to] = [from_eighth, to_eighth].map(|eighth| growth.since + growth.length() / 8 * eighth);
            let inside =
                self.run.recording.grid.buckets().zip(history).filter(|(bucket, _)| (from..to).contains(&bucket.start));
            inside
                .map(|(_, &range)| range)
                .reduce(|a, b| Range { least: a.least.min(b.least), greatest: a.greatest.max(b.greatest) })
        };
        range_in(0, 4).zip(range_in(7, 8)).is_some_and(|(early, late)| {
            // Another appended-to array holds two copies at its busiest; anything well above that is temporaries.
            let has_temporaries = late.greatest as f64 > 2.75 * late.least as f64;
            has_temporaries && early.greatest > 0 && late.greatest as f64 >= 1.2 * early.greatest as f64
        })
    }
}
