//! A pile: blocks that some sites gained and kept, with all that is known of them.

use super::cutoff::{Cutoff, Held, summed_history};
use super::growth::{self, Growth};
use super::holders::PileHolders;
use super::loops::{Loops, turnover};
use super::other_pools::frees_in_waiting;
use super::{NamedRecording, NamedSite};
use crate::model::{Purpose, Routine};
use gpuleak_recording::Amount;
use gpuleak_recording::notes::SiteUse;

/// Fewer blocks are no pile, unless the card is full of them.
const MIN_BLOCKS: u64 = 5;
const MIN_BLOCKS_AT_ERROR: u64 = 3;
/// Over many stacks it takes more, or a helper that is called from a few places would be a leak.
const MIN_SPREAD_BLOCKS: u64 = 16;
/// Blocks of random sizes set a few records by chance, so growth without more blocks needs this many rises.
const MIN_REGROWN_RISES: usize = 12;
/// A leak that grew fewer times is not certain.
pub const CERTAIN_STEPS: u64 = 10;
/// Fewer launches than this say nothing about when the work was done.
pub const TELLING_LAUNCHES: u64 = 16;

/// What launches and copies did with a pile.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seen_bytes: u64,
    /// Read after the pile had stopped growing.
    pub read_bytes: u64,
    /// The shares that were read while it grew on: once, and time and again.
    pub revisited: f64,
    pub reread: f64,
}

pub struct Pile<'a> {
    pub sites: Vec<NamedSite<'a>>,
    pub growth: Growth,
    pub held: Held,
    /// How many times it grew.
    pub steps: u64,
    /// Its blocks got larger, not more.
    pub is_regrown: bool,
    /// The run went on well after its last rise.
    pub has_stopped: bool,
    /// Other blocks came and went while it grew.
    pub has_work_between: bool,
    pub holders: PileHolders<'a>,
    /// None if uses were hidden, or nobody looked late enough.
    pub usage: Option<Usage>,
}

/// Whether a site's last blocks are exactly as large as its average one. A few such blocks cannot have grown, and most
/// sites are like that, so their histories need not be read.
fn has_one_size(NamedSite { site, .. }: &NamedSite) -> bool {
    let (all, last) = (site.allocated, site.after_last_allocation);
    u128::from(all.bytes) * u128::from(last.blocks) == u128::from(last.bytes) * u128::from(all.blocks)
}

fn usage(run: &NamedRecording, cutoff: &Cutoff, sites: &[NamedSite], held: &Held) -> Option<Usage> {
    if !run.recording.sees_uses_since(held.until) {
        return None;
    }
    let sums: Vec<&SiteUse> = sites.iter().filter_map(|named| cutoff.uses.get(&named.site.id).copied()).collect();
    let sum = |part: &dyn Fn(&SiteUse) -> u64| sums.iter().map(|it| part(it)).fold(0, u64::saturating_add);
    let share = |part: fn(&SiteUse) -> u64| sum(&part) as f64 / sum(&|it| it.bytes).max(1) as f64;
    // A look from before the last allocation cannot have seen a read after it.
    let live_read_bytes = sum(&|it| if it.clock.min(it.last_clock) >= held.until { it.read_bytes } else { 0 });
    // The look may have come while temporaries were live beside the pile.
    let live_read_bytes = live_read_bytes.min((share(|it| it.read_bytes) * held.amount.bytes as f64).ceil() as u64);
    let freed_read_bytes = match sites {
        [only] if held.released_at.is_some() && !cutoff.is_error() => {
            (held.then.bytes / held.then.blocks.max(1)).saturating_mul(only.site.freed_read_blocks)
        }
        _ => 0,
    };
    let is_late = cutoff.looked_at.is_some_and(|clock| clock >= held.until.midpoint(cutoff.clock)) && !sums.is_empty();
    let is_complete = is_late || cutoff.launches == 0 || held.released_at.is_some() && sites.len() == 1;
    let read_bytes = live_read_bytes.max(freed_read_bytes);
    is_complete.then(|| Usage {
        seen_bytes: ((share(|it| it.seen_bytes) * held.amount.bytes as f64) as u64).max(read_bytes),
        read_bytes,
        revisited: share(|it| it.revisited_bytes),
        reread: share(|it| it.reread_bytes),
    })
}

impl<'a> Pile<'a> {
    /// The pile of these sites together, if they have one.
    pub fn of(run: &NamedRecording<'a>, loops: &Loops, cutoff: &Cutoff, sites: &[NamedSite<'a>]) -> Option<Self> {
        let least_blocks = match sites {
            [_, _, ..] => MIN_SPREAD_BLOCKS,
            _ if cutoff.is_error() => MIN_BLOCKS_AT_ERROR,
            _ => MIN_BLOCKS,
        };
        let is_few = sites.iter().map(|named| cutoff.at_most(named)).sum::<Amount>().blocks < least_blocks;
        if is_few && sites.iter().all(has_one_size) {
            return None;
        }
        let held = cutoff.held_by(run, sites);
        let began = sites.iter().map(|named| named.site.first_allocation_clock).min()?;
        let mut growth =
            growth::find(&run.recording.grid, &summed_history(run, sites), began, held.until, held.then.bytes)?;

        let most_blocks_clock = sites.iter().map(|named| named.site.most_blocks_clock).max()?;
        let larger_rises = growth.rises_after(most_blocks_clock);
        let least_rises = if cutoff.is_error() && is_few { MIN_BLOCKS_AT_ERROR as usize } else { MIN_REGROWN_RISES };
        // Many blocks of random sizes wander upwards for a while by chance, but not to half as much again.
        let is_beyond_chance = is_few || growth.certain_bytes / 3 * 2 >= growth.level_at(most_blocks_clock);
        let is_regrown = larger_rises >= least_rises && larger_rises > growth.certain_rises / 2 && is_beyond_chance;
        let certain_share = (growth.certain_bytes as f64 / held.amount.bytes.max(1) as f64).min(1.0);
        let certain_blocks = (held.amount.blocks as f64 * certain_share).round() as u64;
        let steps = if is_regrown {
            larger_rises as u64
        } else {
            certain_blocks.max(growth.certain_rises as u64).min(held.amount.blocks)
        };
        if !is_regrown {
            // Where sizes vary, the bytes of a full cache still wander upwards, but its number of blocks does not.
            growth.end_by(most_blocks_clock);
        }
        let own_turnover = sites.iter().any(|named| turnover(named) > 0);
        let has_work_between = own_turnover
            || !loops.around(&growth).is_empty()
            || sites.len() > 1 && loops.one_offs_during(&growth) >= steps / 2;
        let waiting_blocks = sites.iter().map(frees_in_waiting).max()?;
        let is_thin = !is_regrown && (steps < least_blocks || held.amount.blocks <= waiting_blocks);
        if is_thin || !has_work_between && (steps < MIN_BLOCKS || sites.len() > 1 && cutoff.is_error()) {
            return None;
        }
        let mut pile = Self {
            holders: PileHolders::of(run, sites, held.amount.blocks),
            usage: usage(run, cutoff, sites, &held),
            has_stopped: growth.has_ended_by(cutoff.clock, steps),
            sites: sites.to_vec(),
            growth,
            held,
            steps,
            is_regrown,
            has_work_between,
        };
        pile.has_stopped |= pile.has_most_launches_after(cutoff);
        Some(pile)
    }

    pub fn has_most_launches_after(&self, cutoff: &Cutoff) -> bool {
        let before = self.sites.iter().map(|named| named.site.last_allocation_launches).max().unwrap_or(0);
        cutoff.launches.saturating_sub(before) >= TELLING_LAUNCHES.max(cutoff.launches / 2)
    }

    pub fn launches_between(&self) -> u64 {
        let sites = || self.sites.iter().map(|named| named.site);
        let first = sites().map(|site| site.first_allocation_launches).min().unwrap_or(0);
        sites().map(|site| site.last_allocation_launches).max().unwrap_or(0).saturating_sub(first)
    }

    /// Whether kernels were seen to fill its blocks, and to leave them alone while it grew.
    pub fn is_unread(&self) -> bool {
        !self.is_regrown && self.usage.is_some_and(|usage| usage.seen_bytes > 0 && usage.revisited < 0.1)
    }

    pub fn is_for(&self, purposes: &[Purpose]) -> bool {
        self.sites.iter().all(|named| purposes.contains(&named.purpose))
    }

    pub fn is_made_by(&self, routine: Routine) -> bool {
        self.sites.iter().any(|named| named.is_in(routine))
    }

    /// What it keeps, less what steady holders have beside it.
    pub fn amount(&self) -> Amount {
        let Held { amount, until, released_at, .. } = self.held;
        // A released pile is known as of its last allocation, when an array that is regrown is there twice.
        let once =
            Amount { bytes: self.growth.level_at(until.saturating_sub(1)), blocks: amount.blocks.saturating_sub(1) };
        let kept = if self.is_regrown && released_at.is_some() && once.blocks > 0 { once } else { amount };
        let rest = kept.less(self.holders.steady.iter().map(|joint| joint.amount()).sum());
        if rest.bytes == 0 || rest.blocks == 0 { kept } else { rest }
    }
}
