//! Whether the work uses what an owner gathers, from a sample of its blocks' births and reads.

use super::moment::Moment;
use super::size::Size;
use crate::diagnosis::thresholds::{LEAST_ROUNDS, Share, is_sizeable};
use crate::named::NamedSite;
use gpuleak_recording::notes::{BlockUse, Holder, SiteUse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Uses were hidden, or nobody looked late enough.
    Unknown,
    /// No kernel or copy was ever given the blocks.
    Untouched,
    /// They were filled, and not read once their step was over.
    Unread,
    /// All are read at once now and then, and it grows on, as a list does that is summed up in every epoch.
    Swept,
    /// They were read when the growth was over, as results are.
    Afterwards,
    /// The steps keep reading old blocks, as with a cache or a replay buffer.
    ByTheWork,
}

/// The values a quarter, a half and three quarters of the way through.
fn quartiles(mut values: Vec<u64>) -> [u64; 3] {
    values.sort_unstable();
    let (quarter, half) = (Share::Quarter.of(values.len() as u64), Share::Half.of(values.len() as u64));
    [quarter, half, quarter + half].map(|index| values.get(index as usize).copied().unwrap_or(0))
}

/// How the oldest quarter of the blocks was read in the later half of a growth that came in so many rounds.
fn while_growing(blocks: &[BlockUse], until: u64, rounds: u64) -> Option<Use> {
    let since = blocks.iter().map(|block| block.birth).min()?;
    let length = until.saturating_sub(since);
    let old: Vec<_> = blocks.iter().filter(|block| block.birth <= since + Share::Quarter.of(length)).collect();
    // With few rounds, a block's own round and the next may reach past the middle.
    let round = length / rounds.saturating_sub(1).max(1);
    let is_late = |read: u64| {
        (since + Share::Half.of(length).max(round + Share::Half.of(round))..until).contains(&read) && read > 0
    };
    let reread: Vec<_> = old.iter().filter(|block| is_late(block.last_read) || is_late(block.earlier_read)).collect();
    // A kernel's unused arguments may have the stale address of an old block or two.
    let (count, all) = (reread.len() as u64, old.len() as u64);
    if !Share::Twentieth.is_exceeded(count, all) || count < LEAST_ROUNDS.min(all) || rounds < LEAST_ROUNDS {
        return None;
    }
    let [early, _, late] = quartiles(reread.iter().map(|block| block.last_read).collect());
    let [_, period, _] =
        quartiles(reread.iter().map(|it| it.last_read.saturating_sub(it.earlier_read.max(it.birth))).collect());
    let is_at_once = Share::Half.is_exceeded(count, all)
        && period > round * LEAST_ROUNDS
        && late - early < Share::Quarter.of(period);
    let again = reread.iter().filter(|block| block.earlier_read > block.birth + round * LEAST_ROUNDS).count();
    let is_again = Share::Quarter.is_exceeded(again as u64, count);
    if is_at_once { is_again.then_some(Use::Swept) } else { Some(Use::ByTheWork) }
}

/// For one of several holders of a site.
pub fn of_holder(holder: &Holder) -> Option<Use> {
    while_growing(
        &holder.blocks,
        holder.blocks.last()?.birth,
        if holder.models > 0 { holder.models } else { holder.amount.blocks },
    )
}

/// The part of a site's bytes that was read from `until` on. It goes by the blocks born up to `born_by`, if there are any.
fn read_bytes(sum: &SiteUse, until: u64, born_by: u64) -> u64 {
    let older = &sum.blocks
        [..Some(sum.blocks.partition_point(|it| it.birth <= born_by)).filter(|&it| it > 0).unwrap_or(sum.blocks.len())];
    let read = older.iter().filter(|block| block.last_read >= until).count();
    let sampled = (u128::from(sum.bytes) * read as u128).checked_div(older.len() as u128);
    if sum.clock.min(sum.last_clock) + 1 < until { 0 } else { sampled.map_or(sum.read_bytes, |bytes| bytes as u64) }
}

/// An array that grows is read by the operation that makes its successor, so only other reads count.
fn of_reallocated(moment: &Moment, sites: &[NamedSite], size: &Size) -> Use {
    let is_read_afterwards = |named: &NamedSite| {
        let live = moment
            .uses
            .get(&named.site.id)
            .map(|sum| (read_bytes(sum, named.site.last_allocation_clock + 1, 0), sum.bytes));
        live.is_some_and(|(read, all)| Share::Half.is_exceeded(read, all))
            || named.site.freed_read_blocks >= named.site.after_last_allocation.blocks
    };
    // Kernels' unused arguments may have stale addresses. No key-value cache outlives a training step, and a model that
    // reads a growing input makes growing tensors of its own.
    let around = moment.loops.around(&size.growth);
    let mut in_modules = around.clone().filter(|other| other.site.kind.in_module_call == Some(true)).peekable();
    let is_fed_to_the_model = in_modules.peek().is_none()
        || sites.iter().any(|named| named.site.kind.in_module_call != Some(false))
        || !is_sizeable(moment.run, sites[0].site.kind, size.held.amount.bytes)
        || in_modules.any(|other| {
            moment.run.shape_of(other.site).is_some_and(|largest| largest.clock >= size.growth.before_last(Share::Half))
        });
    let is_training = around.into_iter().any(|other| other.site.kind.backward);
    match sites.iter().any(|named| named.site.feeds_work) {
        true if is_fed_to_the_model && !is_training => Use::ByTheWork,
        false if sites.iter().all(is_read_afterwards) => Use::Afterwards,
        _ => Use::Unread,
    }
}

pub fn of(moment: &Moment, sites: &[NamedSite], size: &Size, own_sample: &[BlockUse], has_stopped: bool) -> Use {
    let held = &size.held;
    let sums: Vec<&SiteUse> = sites.iter().filter_map(|named| moment.uses.get(&named.site.id).copied()).collect();
    let has_looked_since = |since: u64| moment.looked_at.is_some_and(|clock| clock >= since) && !sums.is_empty();
    let is_released = held.released_at.is_some() && !moment.is_error();
    let has_seen_all = has_looked_since(held.until.midpoint(moment.clock)) || is_released || moment.launches == 0;
    let has_seen_half = has_seen_all || has_looked_since(size.growth.before_last(Share::Half));
    if !moment.run.recording.sees_uses_since(held.until) || !has_seen_half {
        return Use::Unknown;
    }
    let seen = match size.is_reallocated {
        true => of_reallocated(moment, sites, size),
        false => of_pile(sites, size, &sums, own_sample, is_released, has_stopped),
    };
    // A job that is running, or was killed, has grown since its last snapshot. That snapshot cannot show that nothing
    // reads the blocks, but the reads that it does show have happened.
    if has_seen_all || seen == Use::ByTheWork { seen } else { Use::Unknown }
}

fn of_pile(
    sites: &[NamedSite],
    size: &Size,
    sums: &[&SiteUse],
    own_sample: &[BlockUse],
    is_released: bool,
    has_stopped: bool,
) -> Use {
    let held = &size.held;
    let sum = |part: &dyn Fn(&SiteUse) -> u64| sums.iter().map(|it| part(it)).fold(0, u64::saturating_add);
    let of_sites: Vec<_> = sums.iter().flat_map(|sum| sum.blocks.iter().copied()).collect();
    let sample = if own_sample.is_empty() { &of_sites } else { own_sample };
    let earlier = while_growing(sample, sample.iter().map(|it| it.birth).max().unwrap_or(0), size.rounds);
    // Reading a tenth of a finished collection counts as using it, as a sampler reads only a part. A short or growing
    // one needs more, since the last step reads its own blocks anyway.
    let share = if has_stopped && size.rounds > Share::Twentieth as u64 { Share::Tenth } else { Share::Third };
    let freed_read_blocks = sites.iter().map(|named| named.site.freed_read_blocks).fold(0, u64::saturating_add);
    let is_read = share.is_exceeded(
        sum(&|it| read_bytes(it, held.until, size.growth.before_last(Share::Quarter))),
        sum(&|it| it.bytes),
    ) || is_released && share.is_exceeded(freed_read_blocks, held.then.blocks);
    let was_reread = Share::Quarter.is_exceeded(sum(&|it| it.reread_bytes), sum(&|it| it.bytes));
    match earlier.or(was_reread.then_some(Use::Swept)) {
        Some(Use::Swept) if !(is_read && has_stopped) => Use::Swept,
        _ if is_read && (has_stopped || earlier.is_none()) => Use::Afterwards,
        Some(usage) => usage,
        None if Share::Half.is_exceeded(sum(&|it| it.seen_bytes), sum(&|it| it.bytes)) => Use::Unread,
        None => Use::Untouched,
    }
}

#[cfg(test)]
mod tests {
    use super::{BlockUse, Use, while_growing};

    /// One block for each of 1,000 steps of ten allocations. `reads` gives the last two steps in which one is read.
    fn usage(reads: impl Fn(u64) -> [u64; 2]) -> Option<Use> {
        let block = |step: u64| {
            let [last_read, earlier_read] = reads(step).map(|it| if it > step { it.min(999) * 10 } else { 0 });
            BlockUse { birth: step * 10 + 1, last_read, earlier_read }
        };
        while_growing(&(0..1000).map(block).collect::<Vec<_>>(), 9991, 1000)
    }

    #[test]
    fn sampling_and_reading_all_in_each_step_are_the_work() {
        assert_eq!(usage(|step| [999 - step * 7 % 60, 900 - step * 11 % 60]), Some(Use::ByTheWork));
        assert_eq!(usage(|step| [if step % 10 == 0 { 600 + step } else { 0 }, 0]), Some(Use::ByTheWork));
        assert_eq!(usage(|_| [999, 998]), Some(Use::ByTheWork));
    }

    #[test]
    fn a_sum_in_each_epoch_and_a_moving_window_are_not() {
        assert_eq!(usage(|_| [900, 800]), Some(Use::Swept));
        assert_eq!(usage(|step| [step + 100, step + 99]), None);
    }
}
