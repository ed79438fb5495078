//! The moment at which a run is judged, and all that is known of it.

use super::loops::Loops;
use crate::diagnosis::thresholds::{LEAST_ROUNDS, Share};
use crate::named::answers::Answers;
use crate::named::{NamedRecording, NamedSite};
use foldhash::HashMap;
use gpuleak_recording::notes::{OutOfMemory, SiteHolders, SiteUse, Steps, Trial, Trials, Uses};
use gpuleak_recording::{Amount, Range, RecordId};

/// The end of a run, or an out-of-memory error.
pub struct Moment<'a> {
    pub run: &'a NamedRecording<'a>,
    pub clock: u64,
    pub launches: u64,
    pub steps: Steps,
    /// How many threads were at work by turns when memory ran out, or else 0.
    pub threads_at_work: u64,
    pub loops: Loops<'a>,
    /// The clock of the latest snapshot of the blocks' uses, and what it found.
    pub looked_at: Option<u64>,
    pub uses: HashMap<RecordId, &'a SiteUse>,
    pub trials: &'a [Trial],
    /// At an error: what each site held, and what held that.
    at_error: Option<(HashMap<RecordId, Amount>, Answers<'a>)>,
}

/// What some sites held.
pub struct Held {
    /// Their last allocation.
    pub until: u64,
    /// What they held just after it, with any temporaries.
    pub then: Amount,
    /// What they kept, before any release of most of it.
    pub amount: Amount,
    /// When that release came, as when `main()` returns.
    pub released_at: Option<u64>,
}

pub fn summed_history(run: &NamedRecording, sites: &[NamedSite]) -> Vec<Range> {
    let Some((first, others)) = sites.split_first() else { return Vec::new() };
    let mut sum = run.recording.history(first.site);
    others.iter().for_each(|named| Range::add_all(&mut sum, &run.recording.history(named.site)));
    sum
}

/// Whether a trial gave back most of the `bytes` that some sites keep.
pub fn frees_most(trial: &Trial, sites: &[NamedSite], bytes: u64) -> bool {
    let is_own = |site: RecordId| !site.is_some() || sites.iter().any(|named| named.site.id == site);
    let freed: Amount = trial.freed.iter().filter(|&&(site, _)| is_own(site)).map(|it| it.1).sum();
    Share::Half.is_exceeded(freed.bytes, bytes)
}

impl<'a> Moment<'a> {
    fn with_uses(run: &'a NamedRecording, uses: Option<&'a Uses>) -> Self {
        let recording = run.recording;
        Self {
            run,
            clock: recording.grid.clock(),
            launches: recording.launches(),
            steps: recording.steps(),
            threads_at_work: 0,
            loops: Loops::of(run),
            looked_at: uses.map(|uses| uses.clock),
            uses: uses.iter().flat_map(|uses| &uses.sites).map(|sum| (sum.site, sum)).collect(),
            trials: &recording.notes.trials.trials,
            at_error: None,
        }
    }

    pub fn end(run: &'a NamedRecording) -> Self {
        // Several snapshots of uses may share a clock. The one with the most reads is the latest.
        let latest = |uses: &&Uses| {
            let reads = uses.sites.iter().flat_map(|sum| &sum.blocks).filter(|it| it.last_read >= uses.clock).count();
            (uses.clock, reads, uses.sites.iter().map(|sum| (sum.last_launches, sum.read_bytes)).max())
        };
        Self::with_uses(run, run.recording.notes.uses.iter().max_by_key(latest))
    }

    pub fn of(run: &'a NamedRecording, error: &'a OutOfMemory) -> Self {
        // Threads that fail drop out, so the last error sees fewer.
        let most_threads = run.recording.notes.out_of_memory.iter().filter_map(|it| it.threads_at_work).max();
        let Trials { clock, trials } = &run.recording.notes.trials_at_error;
        Self {
            clock: error.clock.min(run.recording.grid.clock()),
            launches: error.launches,
            steps: error.steps,
            threads_at_work: error.threads_at_work.and(most_threads).unwrap_or(0),
            trials: if *clock >= error.clock { trials } else { &[] },
            at_error: Some((
                error.holdings.iter().copied().collect(),
                Answers::after_error(run.recording, error.clock),
            )),
            ..Self::with_uses(run, error.uses.as_ref())
        }
    }

    pub fn is_error(&self) -> bool {
        self.at_error.is_some()
    }

    /// The walk that came after the error.
    pub fn answers_at_error(&self) -> Option<&Answers<'a>> {
        self.at_error.as_ref().map(|(_, answers)| answers)
    }

    /// What held a site's blocks: at the error if that is known, and else at the latest good walk.
    pub fn answer(&self, site: RecordId) -> Option<&'a SiteHolders> {
        let at_error = self.answers_at_error().and_then(|answers| answers.at(site));
        at_error.filter(|answer| !answer.holders.is_empty()).or_else(|| self.run.holders.at(site))
    }

    /// The trials that began by releasing `owner`, the one that went furthest first.
    pub fn trials_of(&self, owner: &str) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().rev().filter(move |trial| trial.released.first().is_some_and(|first| first == owner))
    }

    pub fn trial_of(&self, owner: &str) -> Option<&'a Trial> {
        self.trials_of(owner).next()
    }

    /// The trial of a purge alone that gave back most of the `bytes` that some sites keep.
    pub fn purge_that_frees(&self, sites: &[NamedSite], bytes: u64) -> Option<&'a Trial> {
        self.trials.iter().find(|it| it.released.is_empty() && frees_most(it, sites, bytes))
    }

    /// What a site held at this moment.
    pub fn live(&self, named: &NamedSite) -> Amount {
        let at_error =
            |(held, _): &(HashMap<RecordId, Amount>, _)| held.get(&named.site.id).copied().unwrap_or_default();
        self.at_error.as_ref().map_or(named.site.live, at_error)
    }

    /// The most that a site can have kept.
    pub fn at_most(&self, named: &NamedSite) -> Amount {
        if self.is_error() { self.live(named) } else { named.site.after_last_allocation }
    }

    /// What one of several sites held when the last of them allocated, at `until`.
    pub fn held_at(&self, named: &NamedSite, until: u64) -> Amount {
        let (most, live, recording) = (self.at_most(named), self.live(named), self.run.recording);
        if most.blocks <= live.blocks || named.site.last_allocation_clock >= until {
            return if most.blocks < live.blocks { live } else { most };
        }
        let bucket = recording.grid.buckets().take_while(|bucket| bucket.end <= until).count();
        let bytes = recording.history(named.site).get(bucket).map_or(0, |range| range.greatest).min(most.bytes);
        let blocks = (u128::from(most.blocks) * u128::from(bytes)).div_ceil(most.bytes.max(1).into()) as u64;
        if bytes <= live.bytes { live } else { Amount { bytes, blocks } }
    }

    pub fn held_by(&self, sites: &[NamedSite]) -> Held {
        let until = sites.iter().map(|named| named.site.last_allocation_clock).max().unwrap_or(0).min(self.clock);
        let then: Amount = sites.iter().map(|named| self.held_at(named, until)).sum();
        let live: Amount = sites.iter().map(|named| self.live(named)).sum();
        // A few blocks that went may be only the last step's temporaries.
        let freed_blocks = then.blocks.saturating_sub(live.blocks);
        if freed_blocks <= live.blocks || live.blocks > 0 && freed_blocks <= LEAST_ROUNDS {
            return Held { until, then, amount: live, released_at: None };
        }
        let history = summed_history(self.run, sites);
        let later = self.run.recording.grid.buckets().zip(&history).filter(|(bucket, _)| bucket.start > until);
        let mut gone = later.filter(|(_, range)| range.greatest <= Share::Half.of(then.bytes));
        Held { until, then, amount: then, released_at: Some(gone.next().map_or(self.clock, |(it, _)| it.start)) }
    }
}
