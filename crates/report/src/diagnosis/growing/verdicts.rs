//! The table of verdicts: from an owner's facts to whether its growth is a leak.

use crate::diagnosis::owners::{Moment, Owner, Trend, Use, has_one_size};
use crate::diagnosis::thresholds::{
    CERTAIN_ROUNDS, LEAST_ROUNDS, LEAST_SMALL_ROUNDS, Share, is_sizeable, threatens_the_run,
};
use crate::model::{Purpose, is_users_cuda_call};
use crate::named::NamedSite;
use crate::words::size;
use gpuleak_recording::notes::{Container, HolderKind, Purge};
use gpuleak_recording::{Layer, calls};

/// Numba frees arrays in batches of this many, by default.
const NUMBA_PENDING_FREES: u64 = 10;

/// Why growth is no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// It is no growth to speak of: a model, a pass, a start-up, or something small that is over or is not the user's.
    NoGrowth,
    WorkingSet,
    Levelled,
    Released,
    Bounded {
        full_bytes: u64,
    },
    Results,
    InUse,
    OneCall,
    LastPass,
    Garbage,
    Library,
}

impl Excuse {
    pub fn reason(self) -> String {
        match self {
            Self::NoGrowth => "it was set up in one go",
            Self::WorkingSet => "it grows with the work, and each step needs it",
            Self::Levelled => "it levelled off while its loop went on, as a cache does",
            Self::Released => "it was released, and the program went on",
            Self::Bounded { full_bytes } => {
                return format!("its container has a bound, and holds about {} when full", size(full_bytes));
            }
            Self::Results => "it was read once it was complete",
            Self::InUse => "the work keeps reading it, as with a cache or a replay buffer. Check that it has a bound",
            Self::OneCall => "one call of a library gathered it as its result",
            Self::LastPass => "a last pass gathered it after the training had ended",
            Self::Garbage => "it is garbage, which Python's collector frees from time to time",
            Self::Library => "a library keeps it for its own use. If that library is yours, name it with --own",
        }
        .into()
    }
}

/// Whether graphs pile up because a backward pass is still to come: one that consumed them in earlier rounds, or one
/// through gradients that were made with graphs of their own.
fn awaits_backward(moment: &Moment, owner: &Owner) -> bool {
    let (growth, steps) = (&owner.size.growth, moment.steps);
    let is_higher_order =
        moment.run.calls_of(calls::HIGHER_ORDER_GRAD).any(|it| it.site.last_allocation_clock >= growth.since);
    let had_rounds_before =
        steps.backward_passes > 0 && growth.swing_bytes / LEAST_ROUNDS > growth.certain_bytes / owner.size.rounds;
    owner.holding.has_graphs()
        && steps.backward_began <= growth.before_last(Share::Half)
        && (is_higher_order || had_rounds_before)
}

/// Blocks that came with no work between them were set up on purpose, unless nothing ever used or followed them.
fn is_set_up(moment: &Moment, owner: &Owner) -> bool {
    let first = &owner.sites[0];
    // A library's call that loops inside, as NCCL's does over its channels, has other stacks that ran only once.
    let is_once = |it: NamedSite| it.located.place == first.located.place && it.site.allocated.blocks == 1;
    let is_one_call = first.purpose == Purpose::Workspace && moment.run.sites().any(is_once);
    let is_freed_by_hand = owner.kind().layer == Layer::Cuda && owner.size.held.released_at.is_some();
    // Weights are filled by their nature, also where an old driver hides the copies.
    let is_filled = first.purpose == Purpose::Weights
        || owner.kind().is_array() && !matches!(owner.usage, Use::Untouched | Use::Unknown);
    let is_left_behind = owner.usage == Use::Unread && !owner.kind().is_array() && !is_freed_by_hand;
    is_one_call
        || is_freed_by_hand
        || is_filled
        || owner.is_over && !is_left_behind
        || owner.size.rounds < LEAST_SMALL_ROUNDS
}

/// Whether the blocks may be dead already, and only waiting for Numba to free them.
fn awaits_numba(owner: &Owner) -> bool {
    owner.amount().blocks <= NUMBA_PENDING_FREES
        && owner.sites[0].located.stack.iter().any(|frame| frame.tags.is_numba_driver)
}

/// One operator, such as a sort, may make many arrays of odd sizes that no variable ever has, and free them together.
fn are_temporaries(owner: &Owner) -> bool {
    owner.holding.paths().is_empty()
        && owner.size.held.released_at.is_some()
        && owner.sites.iter().all(|it| it.site.kind.is_array() && it.site.gaining_steps <= 1 && !has_one_size(it))
}

/// None for a leak. The first row that fits wins.
pub fn excuse(moment: &Moment, owner: &Owner) -> Option<Excuse> {
    let (run, kind, bytes, rounds) = (moment.run, owner.kind(), owner.amount().bytes, owner.size.rounds);
    let (is_small, is_harmless) = (!is_sizeable(run, kind, bytes), !threatens_the_run(run, kind, bytes));
    let (first, has_graphs) = (&owner.sites[0], owner.holding.has_graphs());
    let full_bytes = owner
        .holding
        .full_bytes
        .map(|it| it.max(bytes))
        .filter(|&it| run.limit_bytes(kind.layer, kind.device).is_none_or(|limit| it <= limit));
    let is_brief = !Share::Hundredth
        .is_exceeded((moment.clock.saturating_sub(owner.size.growth.since)) << 1, moment.clock)
        || rounds < if owner.trend == Trend::InOneGo { CERTAIN_ROUNDS } else { LEAST_SMALL_ROUNDS };
    let is_unnamed = owner.holding.paths().is_empty();
    let is_local = owner.holding.first().is_some_and(|holder| holder.path.contains("() -> "));
    let is_librarys = owner.package().is_some()
        || is_unnamed && (first.located.via.is_some() || !kind.is_array() && !is_users_cuda_call(&first.located.stack));
    let is_frameworks =
        is_unnamed && first.site.origin.python.is_some() && (kind.workspace || !kind.is_array() && is_librarys);
    let is_garbage = owner.holding.kind() == HolderKind::Cycle
        || is_unnamed && owner.freeing_purge(moment).is_some_and(|trial| trial.purge == Some(Purge::Garbage));
    let is_collected = is_garbage && run.holders.walk.is_some_and(|it| !it.is_collector_off);
    let follows_training = moment.steps.backward_began < owner.size.growth.since
        && rounds <= moment.steps.backward_passes
        && owner.holding.kind() == HolderKind::Variable
        && !owner.holding.has_over(Share::Half, |holder| holder.hidden_bytes);
    Some(match (owner.trend, owner.usage) {
        (Trend::InOneStep, _) => Excuse::NoGrowth,
        (Trend::InOneGo, _) if is_set_up(moment, owner) => Excuse::NoGrowth,
        _ if awaits_numba(owner) || owner.is_in_a_running_pass() => Excuse::NoGrowth,
        (_, Use::ByTheWork) if owner.size.is_reallocated => Excuse::WorkingSet,
        _ if awaits_backward(moment, owner) => Excuse::WorkingSet,
        // Each thread that joins the work brings its own local variables, so a few blocks for each thread are no leak.
        _ if rounds < moment.threads_at_work.saturating_mul(LEAST_ROUNDS) && (is_unnamed || is_local) => {
            Excuse::WorkingSet
        }
        _ if is_harmless && are_temporaries(owner) => Excuse::NoGrowth,
        // PyTorch has one workspace for each thread and stream that is at work, and reuses them.
        _ if is_frameworks && (is_harmless || kind.is_array()) && !is_small => Excuse::Library,
        // Whatever else was still growing when memory ran out is the cause, wanted or not.
        (Trend::Growing | Trend::InOneGo, _) if moment.is_error() && !owner.is_over => return None,
        _ if is_small && (owner.is_over || is_brief || is_librarys) && owner.usage != Use::Afterwards => {
            Excuse::NoGrowth
        }
        _ if full_bytes.is_some() => Excuse::Bounded { full_bytes: full_bytes? },
        (_, Use::Afterwards) if !has_graphs => Excuse::Results,
        (Trend::Levelled, _) => Excuse::Levelled,
        (Trend::Released, _) => Excuse::Released,
        (_, Use::ByTheWork) if !has_graphs && owner.holding.container() != Container::Hooks => Excuse::InUse,
        (_, Use::Unknown) if !has_graphs && owner.has_work_afterwards(moment) => Excuse::NoGrowth,
        _ if owner.gathering_call(moment).is_some() && !has_graphs => Excuse::OneCall,
        _ if is_harmless && is_collected => Excuse::Garbage,

        (Trend::Growing, _) if is_harmless && follows_training && !has_graphs => Excuse::LastPass,
        _ => return None,
    })
}
