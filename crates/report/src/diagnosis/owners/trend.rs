//! When an owner's memory was born, in the program's own steps, and whether that has ended.

use super::holding::Holding;
use super::loops::turnover;
use super::moment::Moment;
use super::size::{Size, has_one_size};
use crate::diagnosis::thresholds::{
    ABOVE_SWINGS, CERTAIN_ROUNDS, DEVIATIONS, LEAST_INDIRECT_ROUNDS, LEAST_LAUNCHES, LEAST_ROUNDS, Share,
};
use crate::model::Purpose;
use crate::named::NamedSite;
use foldhash::HashSet;
use gpuleak_recording::Layer;
use gpuleak_recording::engines::Part;
use gpuleak_recording::notes::{Container, HolderKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    /// It was born within one step: a model, an optimizer's state, one pass.
    InOneStep,
    /// It was allocated with no work in between.
    InOneGo,
    /// Its loop went on, and it stopped growing or kept slowing down.
    Levelled,
    /// It went while the program worked on.
    Released,
    /// It grew until its loop ended, and the program went on.
    Stopped,
    Growing,
}

/// In how many of the program's steps the sites gained blocks. None where steps are no measure: without modules and
/// backward passes, or after the last of them, the turns of the loop are.
fn gaining_steps(moment: &Moment, sites: &[NamedSite], size: &Size, holding: &Holding) -> Option<u64> {
    let is_one_model = matches!(holding.container(), Container::Model | Container::Optimizer)
        && holding.kind() != HolderKind::Graph
        && holding.models() < LEAST_ROUNDS;
    let is_being_built = holding.models() < LEAST_ROUNDS
        && sites
            .iter()
            .all(|it| matches!(it.purpose, Purpose::Weights | Purpose::OptimizerState | Purpose::KeyValueCache));
    if sites.iter().all(|it| matches!(it.engine(), Some((_, Some(Part::ExtensibleCache))))) {
        return Some(1);
    }
    if moment.steps.count == 0 && sites[0].site.kind.layer != Layer::PyTorch && sites[0].engine().is_some() {
        return None;
    }
    // JAX builds a model in many small computations, and its steps then make the weights anew at another line.
    if is_being_built && sites[0].site.kind.layer != Layer::PyTorch && sites.iter().all(|named| turnover(named) == 0) {
        return Some(1);
    }
    let of_one_site = sites.iter().map(|named| named.site.gaining_steps).max()?;
    if of_one_site == 0 {
        // Recordings from before steps were counted show a step only by its other kinds of work.
        let is_alone = |purpose| {
            moment.loops.around(&size.growth).all(|it| it.purpose == purpose || it.purpose == Purpose::Workspace)
        };
        let is_one_kind =
            sites[0].purpose != Purpose::Other && holding.models() < LEAST_ROUNDS && is_alone(sites[0].purpose);
        return (is_one_model || is_one_kind).then_some(1);
    }
    let of_all = sites.iter().map(|named| named.site.last_gaining_step).collect::<HashSet<_>>().len() as u64;
    let is_in_a_step = |named: &NamedSite| named.site.kind.backward || named.site.kind.in_module_call == Some(true);

    // What is made between two steps is a part of them, such as a copy of the weights, unless it is many of one size.
    let is_a_series =
        size.rounds >= CERTAIN_ROUNDS && sites.iter().all(|it| has_one_size(it) && it.purpose == Purpose::Other);
    let has_steps = is_one_model
        || sites.iter().any(is_in_a_step)
        || is_being_built && sites[0].site.kind.layer == Layer::PyTorch
        || moment.steps.began > size.growth.since
            && (!is_a_series || of_one_site > 1 || sites[0].site.kind.layer == Layer::Jax);
    has_steps.then_some(if of_all >= LEAST_INDIRECT_ROUNDS { of_all.max(of_one_site) } else { of_one_site })
}

/// Kernels between two allocations are work, and so are other blocks that come and go.
fn has_work_between(moment: &Moment, sites: &[NamedSite], size: &Size) -> bool {
    let first = sites.iter().map(|named| named.site.first_allocation_launches).min().unwrap_or(0);
    let last = sites.iter().map(|named| named.site.last_allocation_launches).max().unwrap_or(0);
    Share::Half.is_exceeded(last.saturating_sub(first).max(moment.loops.one_offs_during(&size.growth)), size.rounds)
        || sites.iter().any(|named| turnover(named) > 0)
        || moment.loops.around(&size.growth).next().is_some()
}

pub fn has_most_launches_after(moment: &Moment, sites: &[NamedSite]) -> bool {
    let before = sites.iter().map(|named| named.site.last_allocation_launches).max().unwrap_or(0);
    moment.launches.saturating_sub(before) >= LEAST_LAUNCHES.max(Share::Half.of(moment.launches))
}

/// Whether the loop went on, and the growth ended or kept slowing down, as a memo's does.
fn has_levelled(moment: &Moment, size: &Size, holding: &Holding) -> bool {
    let end = moment.loops.end_around(&size.growth).unwrap_or(0).min(moment.clock).max(size.held.until);
    let (rounds, round_bytes) = (size.rounds as f64, (size.held.amount.bytes as f64 / size.rounds as f64).max(1.0));
    let [second, third, last] = size.growth.gains_by_quarter(end).map(|bytes| bytes as f64 / round_bytes);
    let is_above = |more: f64, less: f64| more - less > DEVIATIONS * (more + less).sqrt();
    // A leak beside a cache that has filled slows down once. A memo slows down further, until its misses are few.
    let is_well_below = |less: f64, more: f64| less + less / f64::from(Share::Quarter as u8) < more;
    let has_slowed = is_above(second, last) && is_well_below(third, second) && is_well_below(last, third);
    let chance_gain = (CERTAIN_ROUNDS as f64).max(ABOVE_SWINGS * size.growth.dip_bytes as f64 / round_bytes);
    let has_faded = third + last < chance_gain && is_above(rounds - third - last, third + last);
    // The tests for slowing down assume that blocks come one by one, so growth in bursts cannot pass them.
    size.growth.has_ended_by(end, size.rounds)
        || (has_slowed || has_faded) && holding.beside.is_empty() && !size.growth.came_in_bursts(end)
}

/// Also corrects the number of rounds, where the program's steps tell it better than the history.
pub fn of(moment: &Moment, sites: &[NamedSite], size: &mut Size, holding: &Holding) -> Trend {
    let steps = (!size.is_reallocated).then(|| gaining_steps(moment, sites, size, holding)).flatten();
    size.rounds = size.rounds.min(steps.unwrap_or(u64::MAX)).max(1);
    let has_stopped = size.growth.has_ended_by(moment.clock, size.rounds) || has_most_launches_after(moment, sites);
    // A release counts only if it came well before the end, since a leak is released too when `main()` returns.
    let is_long_ago = |clock: u64| Share::Quarter.is_exceeded(moment.clock.saturating_sub(clock), size.growth.length());
    match steps {
        Some(..LEAST_ROUNDS) => Trend::InOneStep,
        None if !has_work_between(moment, sites, size) && holding.models() < CERTAIN_ROUNDS => Trend::InOneGo,
        // What was still growing when memory ran out did not level off in time.
        _ if moment.is_error() && !has_stopped => Trend::Growing,
        _ if has_levelled(moment, size, holding) => Trend::Levelled,
        _ if size.held.released_at.is_some_and(is_long_ago) => Trend::Released,
        _ if has_stopped => Trend::Stopped,
        _ => Trend::Growing,
    }
}
