//! A pile is a leak unless something shows that it is wanted. Each such fact is one row here.

use super::cutoff::Cutoff;
use super::loops::{Loops, turnover};
use super::other_pools::frees_in_waiting;
use super::pile::{CERTAIN_STEPS, Pile, TELLING_LAUNCHES};
use super::{NamedRecording, NamedSite};
use crate::model::{Place, Purpose, Routine};
use crate::words::size;
use foldhash::HashSet;
use gpuleak_recording::notes::{Container, HolderKind};
use gpuleak_recording::{Layer, Range};

/// So many separate models are a pile of models, and not one being loaded.
const MANY_MODELS: u64 = 5;

/// Why a pile is no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exemption {
    Model,
    OnePass,
    KeyValueCache,
    Bounded { full_bytes: u64 },
    SetUp,
    Read,
    LevelledOff,
    Released,
    LastPass,
    Slight,
}

impl Exemption {
    pub fn reason(self) -> String {
        match self {
            Self::Model => "it is a model, or its optimizer's state, being loaded",
            Self::OnePass => "one pass through the model keeps something for each layer",
            Self::KeyValueCache => "it grows with the input and each step reads it, as with a key-value cache",
            Self::Bounded { full_bytes } => {
                return format!("its container has a bound, and holds {} when full", size(full_bytes));
            }
            Self::SetUp => "it was set up in one go",
            Self::Read => "it stopped growing and was then read, as results are",
            Self::LevelledOff => "it levelled off while its loop went on, as a cache does",
            Self::Released => "it was released, and the program went on",
            Self::LastPass => "a last pass collected it after the main loop had ended",
            Self::Slight => "it is small, and its growth was brief or has ended",
        }
        .into()
    }
}

fn has_many_models(pile: &Pile) -> bool {
    pile.holders.main.iter().flat_map(|joint| &joint.0).any(|holder| holder.models >= MANY_MODELS)
}

pub struct Exemptions<'a> {
    run: &'a NamedRecording<'a>,
    pub loops: Loops<'a>,
    cutoff: &'a Cutoff<'a>,
    weight_blocks: u64,
    /// The lines at which some stack took a library's workspace just once.
    one_off_workspaces: HashSet<&'a Place>,
}

impl<'a> Exemptions<'a> {
    pub fn new(run: &'a NamedRecording, cutoff: &'a Cutoff) -> Self {
        let weights = run.sites().filter(|named| named.purpose == Purpose::Weights && named.site.kind.is_in_use());
        let weight_blocks = weights.map(|named| named.site.after_last_allocation.blocks).fold(0, u64::saturating_add);
        let is_one_off = |it: &NamedSite| it.purpose == Purpose::Workspace && it.site.allocated.blocks == 1;
        let one_off_workspaces = run.sites().filter(is_one_off).map(|it| &*it.located.place).collect();
        Self { run, loops: Loops::of(run), cutoff, weight_blocks, one_off_workspaces }
    }

    pub fn of(&self, pile: &Pile) -> Option<Exemption> {
        let when = |holds: bool, exemption| holds.then_some(exemption);
        let the_work_itself = when(self.is_a_model(pile), Exemption::Model)
            .or_else(|| when(self.is_one_pass(pile), Exemption::OnePass))
            .or_else(|| when(self.follows_the_input(pile), Exemption::KeyValueCache));
        // Whatever else was still growing when memory ran out is the cause, wanted or not.
        if self.cutoff.is_error() && !pile.has_stopped {
            return the_work_itself;
        }
        the_work_itself
            .or_else(|| self.bound(pile))
            .or_else(|| when(self.is_set_up(pile), Exemption::SetUp))
            .or_else(|| when(self.was_read(pile), Exemption::Read))
            .or_else(|| when(self.has_levelled_off(pile), Exemption::LevelledOff))
            .or_else(|| when(self.was_released(pile), Exemption::Released))
            .or_else(|| when(self.is_last_pass(pile), Exemption::LastPass))
            .or_else(|| when(self.is_slight(pile), Exemption::Slight))
    }

    fn runs_alone(&self, pile: &Pile, mut others: impl Iterator<Item = NamedSite<'a>>, purposes: &[Purpose]) -> bool {
        // A compiler's own threads, which tune kernels meanwhile, have no line of the program's.
        let is_aside = |it: &NamedSite| it.purpose == Purpose::Workspace || !it.site.origin.python.is_some();
        pile.is_for(purposes) && others.all(|it| is_aside(&it) || purposes.contains(&it.purpose))
    }

    fn is_a_model(&self, pile: &Pile) -> bool {
        let is_held_as_one = matches!(pile.holders.container(), Container::Model | Container::Optimizer)
            && pile.holders.kind() == HolderKind::Variable;
        let (others, purposes) =
            (self.loops.around(&pile.growth).into_iter(), [Purpose::Weights, Purpose::OptimizerState]);
        !pile.is_regrown && !has_many_models(pile) && (is_held_as_one || self.runs_alone(pile, others, &purposes))
    }

    /// One forward or backward pass keeps something for every layer, but no more than the model has layers for.
    fn is_one_pass(&self, pile: &Pile) -> bool {
        let most_blocks = pile.sites.iter().map(|named| self.cutoff.at_most(named).blocks).max().unwrap_or(0);
        let is_alone = |purpose| self.runs_alone(pile, self.loops.beside(&pile.growth), &[purpose]);
        !pile.is_regrown
            && most_blocks <= self.weight_blocks.saturating_mul(2)
            && (is_alone(Purpose::Activations) || is_alone(Purpose::Gradients))
    }

    /// An array that results are appended to is regrown too, but nothing except the next `cat` reads it.
    fn follows_the_input(&self, pile: &Pile) -> bool {
        let sees_uses = self.run.recording.sees_uses_since(pile.growth.since)
            && !self.cutoff.uses.values().all(|it| it.seen_bytes == 0);
        let grows_with_it =
            |other: &NamedSite| other.is_in(Routine::KeyValueCache) || self.has_growing_temporaries(other, pile);
        // No key-value cache grows on through training steps, whose kernels' unused arguments may hold stale addresses.
        let is_training = || self.loops.around(&pile.growth).iter().any(|other| other.site.kind.backward);
        pile.is_regrown
            && !pile.is_made_by(Routine::GatheringLogits)
            && (pile.is_made_by(Routine::KeyValueCache)
                || self.run.recording.sees_uses_since(pile.held.until)
                    && pile.sites.iter().any(|it| it.site.feeds_work)
                    && !is_training()
                || !sees_uses && self.loops.around(&pile.growth).iter().any(grows_with_it))
    }

    /// Without evidence of use: attention's scores grow with the cache that they are made from.
    fn has_growing_temporaries(&self, named: &NamedSite, Pile { growth, .. }: &Pile) -> bool {
        let history = self.run.recording.history(named.site);
        let range_in = |eighths: [u64; 2]| {
            let [from, to] = eighths.map(|eighth| growth.since + growth.length() / 8 * eighth);
            let inside =
                self.run.recording.grid.buckets().zip(&history).filter(|(it, _)| (from..to).contains(&it.start));
            inside
                .map(|(_, &range)| range)
                .reduce(|a, b| Range { least: a.least.min(b.least), greatest: a.greatest.max(b.greatest) })
        };
        range_in([0, 4]).zip(range_in([7, 8])).is_some_and(|(early, late)| {
            // Another appended-to array holds two copies at its busiest; anything well above that is temporaries.
            let has_temporaries = late.greatest as f64 > 2.75 * late.least as f64;
            has_temporaries && early.greatest > 0 && late.greatest as f64 >= 1.2 * early.greatest as f64
        })
    }

    /// A bound that the card has no room for bounds nothing.
    fn bound(&self, pile: &Pile) -> Option<Exemption> {
        let (full_bytes, kind) = (pile.holders.full_bytes()?, pile.sites[0].site.kind);
        (full_bytes <= self.run.limit_bytes(kind.layer, kind.device).unwrap_or(u64::MAX))
            .then_some(Exemption::Bounded { full_bytes })
    }

    fn is_set_up(&self, pile: &Pile) -> bool {
        let (first, is_in_one_go) = (&pile.sites[0], !pile.has_work_between);
        let has_no_kernels = is_in_one_go && pile.launches_between() < TELLING_LAUNCHES;
        let is_seen = pile.usage.is_some_and(|usage| usage.seen_bytes > pile.held.amount.bytes / 2);
        // A framework frees whatever is dropped, so only a free by hand shows that the blocks were not forgotten.
        let is_freed_by_hand =
            first.site.kind.layer == Layer::Cuda && frees_in_waiting(first) == 0 && pile.held.released_at.is_some();
        let is_copied_in = first.site.kind.is_array() && is_seen && pile.launches_between() * 2 + 8 <= pile.steps;
        // One call that loops inside, as NCCL does over its channels. A call that is repeated repeats all its stacks.
        let is_a_library =
            pile.is_for(&[Purpose::Workspace]) && self.one_off_workspaces.contains(&*first.located.place);
        let may_be_in_use = pile.usage.is_none() && pile.holders.kind() != HolderKind::Graph;
        is_in_one_go && (pile.has_stopped && !is_seen || is_copied_in && !has_many_models(pile))
            || has_no_kernels && (is_freed_by_hand || is_a_library)
            || may_be_in_use && pile.has_most_launches_after(self.cutoff)
    }

    /// A list that is summed up in every epoch and grows on is not wanted, and neither is a graph that each pass reads again.
    fn was_read(&self, pile: &Pile) -> bool {
        let (Some(usage), amount) = (pile.usage, pile.held.amount) else { return false };
        // Later work may only sample what it was given. The step that made the last two blocks reads those anyway.
        let sample_bytes = (amount.bytes / 10).max(amount.bytes / amount.blocks.max(1) * 2);
        let least_bytes = if pile.has_stopped { sample_bytes.min(amount.bytes / 2) } else { amount.bytes / 2 };
        let is_summed_up = usage.reread > 0.25 && !pile.has_stopped;
        !pile.is_regrown && usage.read_bytes > least_bytes && !is_summed_up && pile.holders.kind() != HolderKind::Graph
            || pile.is_regrown && usage.read_bytes > amount.bytes / 2 && self.is_result_read(pile)
    }

    /// The next `cat` reads each earlier block, so only a read after the last one counts.
    fn is_result_read(&self, pile: &Pile) -> bool {
        let is_read = |named: &NamedSite| {
            let live = self.cutoff.uses.get(&named.site.id).filter(|sum| sum.clock >= pile.held.until);
            live.is_some_and(|sum| sum.read_bytes > sum.bytes / 2)
                || named.site.freed_read_blocks >= named.site.after_last_allocation.blocks
        };
        pile.sites.iter().all(is_read)
    }

    /// The loop went on, and the growth ended or kept slowing down.
    fn has_levelled_off(&self, pile: &Pile) -> bool {
        let end = self.loops.end_around(&pile.growth).unwrap_or(0).min(self.cutoff.clock).max(pile.held.until);
        let step_bytes = (pile.held.amount.bytes as f64 / pile.steps as f64).max(1.0);
        let [second, third, last] = pile.growth.gains_by_quarter(end).map(|bytes| bytes as f64 / step_bytes);
        // The steps in two quarters must differ by three standard deviations.
        let has_slowed = last < 0.4 * second && third < 0.8 * second && second - last > 3.0 * (second + last).sqrt();
        // A leak beside a cache that has filled slows down once. A memo slows down further, and its entries are read.
        let is_a_memo = last < 0.7 * third || pile.usage.is_some_and(|usage| usage.revisited > 0.5);
        // Its last few misses are too few to show any trend, and too few to be a leak of their own.
        let (late, all) = (third + last, pile.steps as f64);
        let has_faded = late < CERTAIN_STEPS as f64 && all - 2.0 * late > 3.0 * all.sqrt() && !pile.is_unread();
        pile.growth.has_ended_by(end, pile.steps)
            || (has_slowed && is_a_memo || has_faded) && pile.holders.steady.is_empty()
    }

    /// Being released at the end shows nothing, since `main()` returns.
    fn was_released(&self, pile: &Pile) -> bool {
        pile.held.released_at.is_some_and(|clock| self.cutoff.clock.saturating_sub(clock) > pile.growth.length() / 4)
    }

    /// Such as predictions after training. A late leak grows while the main loop goes on.
    fn is_last_pass(&self, pile: &Pile) -> bool {
        let Some(main_loop) = self.loops.main_loop_before(&pile.growth) else { return false };
        let is_longer = main_loop.iter().any(|named| turnover(named) >= pile.steps);
        let follows_training = pile.is_for(&[Purpose::Activations]) && main_loop.iter().any(|it| it.site.kind.backward);
        let [began_ms, ended_ms] = [pile.growth.since, pile.growth.last_rise].map(|it| self.run.ms_at(it).unwrap_or(0));
        // A few allocations can take most of a run's time. Under a second, that is the machine's doing.
        let is_most_of_the_run = ended_ms.saturating_sub(began_ms) > began_ms.max(1000);
        let is_short = pile.growth.length() < self.cutoff.clock / 8
            && !is_most_of_the_run
            && pile.usage.is_none_or(|usage| usage.seen_bytes == 0);
        let has_cause = pile.holders.kind() != HolderKind::Variable || pile.holders.share(|it| it.hidden_bytes) > 0.5;
        is_longer && !pile.has_stopped && !has_cause && (follows_training || is_short)
    }

    fn is_slight(&self, pile: &Pile) -> bool {
        let is_brief = self.cutoff.clock.saturating_sub(pile.growth.since) < self.cutoff.clock / 200
            || !pile.has_work_between && pile.steps < CERTAIN_STEPS;
        (pile.has_stopped || is_brief) && !self.run.is_sizeable(pile.sites[0].site.kind, pile.held.amount.bytes)
    }
}
