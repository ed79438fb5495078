//! Growth that is no leak, judged by what the blocks are for and by what the rest of the program was doing.

use super::growth::Growth;
use super::leaks::Moment;
use super::loops::Loops;
use super::{Case, Suspect};
use crate::model::Purpose;
use gpuleak_recording::{Layer, Range};

/// Growth spread over many stacks of one line needs more rises, or a helper that is called a few times would be a leak.
const MIN_SPREAD_RISES: usize = 16;
/// Fewer launches than this say nothing about when the work was done.
const TELLING_LAUNCHES: u64 = 16;
/// A line that keeps this many regrown blocks keeps one for each layer.
const PER_LAYER_BLOCKS: u64 = 4;

pub struct Excuses<'a> {
    case: &'a Case<'a>,
    loops: Loops<'a>,
    weight_blocks: u64,
}

/// One growth under judgement.
pub struct Growing<'a, 'b> {
    pub sites: &'b [Suspect<'a>],
    pub growth: Growth,
    /// The last allocation of these sites.
    pub until: u64,
    pub moment: &'b Moment,
}

impl Growing<'_, '_> {
    fn blocks(&self) -> u64 {
        self.moment.kept_by(self.sites).blocks
    }

    fn is_for(&self, purposes: &[Purpose]) -> bool {
        self.sites.iter().all(|suspect| purposes.contains(&suspect.purpose))
    }

    fn was_released(&self) -> bool {
        self.sites.iter().all(|suspect| self.moment.follows_final_release(suspect.site))
    }
}

impl<'a> Excuses<'a> {
    pub fn new(case: &'a Case) -> Self {
        let weights =
            case.suspects().filter(|suspect| suspect.purpose == Purpose::Weights && suspect.site.kind.is_in_use());
        let weight_blocks =
            weights.fold(0u64, |sum, suspect| sum.saturating_add(suspect.site.after_last_allocation.blocks));
        Self { case, loops: Loops::of(case), weight_blocks }
    }

    pub fn cover(&self, growing: &Growing) -> bool {
        let excuses = [
            Self::has_levelled_off,
            Self::is_thin,
            Self::is_set_up,
            Self::is_closing_phase,
            Self::is_loading,
            Self::is_one_pass,
            Self::follows_the_input,
        ];
        excuses.iter().any(|excuse| excuse(self, growing))
    }

    /// A cache that is full: the loop went on, and the growth did not.
    fn has_levelled_off(&self, growing: &Growing) -> bool {
        let end_of_loop = self.loops.end_around(&growing.growth).unwrap_or(0).min(growing.moment.clock);
        !growing.growth.goes_on_at(growing.until.max(end_of_loop))
    }

    fn is_thin(&self, growing: &Growing) -> bool {
        growing.sites.len() > 1
            && (growing.growth.rises < MIN_SPREAD_RISES || self.loops.around(&growing.growth).is_empty())
    }

    /// Buffers allocated before the kernels that use them, or in one go and then freed one by one.
    fn is_set_up(&self, growing: &Growing) -> bool {
        let launches = growing.moment.launches;
        let later_launches = launches.saturating_sub(
            growing.sites.iter().map(|suspect| suspect.site.last_allocation_launches).max().unwrap_or(0),
        );
        let is_cudas = growing.sites.iter().all(|suspect| suspect.site.kind.layer == Layer::Cuda);
        later_launches >= TELLING_LAUNCHES.max(launches / 2)
            || is_cudas && growing.was_released() && self.loops.around(&growing.growth).is_empty()
    }

    /// Such as collecting predictions after training. A late leak grows while the main loop goes on.
    fn is_closing_phase(&self, growing: &Growing) -> bool {
        let is_short = growing.growth.length() < growing.moment.clock / if growing.was_released() { 2 } else { 8 };
        is_short && !growing.moment.is_error() && !self.loops.main_loop_runs_through(&growing.growth)
    }

    fn ran_alone(&self, growing: &Growing, purposes: &[Purpose]) -> bool {
        let is_alike = |other: &Suspect| other.purpose == Purpose::Workspace || purposes.contains(&other.purpose);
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
        let is_regrown =
            growing.sites.iter().all(|suspect| suspect.site.most_blocks_clock < growth.since + growth.length() / 2);
        is_regrown
            && (growing.blocks() >= PER_LAYER_BLOCKS
                || growing.is_for(&[Purpose::Activations])
                || self.loops.around(growth).iter().any(|other| self.has_growing_temporaries(other, growth)))
    }

    fn has_growing_temporaries(&self, suspect: &Suspect, growth: &Growth) -> bool {
        let history = self.case.recording.history(suspect.site);
        let range_in = |from_quarter: u64, to_quarter: u64| {
            let [from, to] = [from_quarter, to_quarter].map(|quarter| growth.since + growth.length() / 4 * quarter);
            let inside = self
                .case
                .recording
                .grid
                .buckets()
                .zip(&history)
                .filter(|(bucket, _)| (from..to).contains(&bucket.start));
            inside
                .map(|(_, &range)| range)
                .reduce(|a, b| Range { least: a.least.min(b.least), greatest: a.greatest.max(b.greatest) })
        };
        range_in(0, 2).zip(range_in(3, 4)).is_some_and(|(early, late)| {
            early.greatest > 0
                && late.greatest / 6 >= early.greatest / 5
                && late.greatest > early.greatest
                && late.least < late.greatest / 4
        })
    }
}
