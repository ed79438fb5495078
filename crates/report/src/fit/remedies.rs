//! The ways to keep the batch or the setting, each priced by replaying the trace with that change.

use super::changes;
use super::replay::{Limit, NEVER, Replay};
use super::trace::{Tensor, Trace};
use crate::accounting::makeup::module_pattern;
use crate::diagnosis::advice::ways::{LOSS_PIECES, Way, disruption};
use crate::model::{Purpose, Remedy, RemedyKind, Routine};
use crate::words::count;
use gpuleak_recording::notes::ModuleName;
use std::collections::BTreeSet;

/// An estimate is only called enough with this share of the limit to spare.
const ESTIMATE_MARGIN: f64 = 0.12;
/// Some operators make 32-bit copies of 16-bit inputs, which a 32-bit trace does not show.
const PRECISION_MARGIN: f64 = 0.2;
/// A change that is not enough is left out unless it saves one part in this many.
const LITTLE: u64 = 20;
const CARDS: [u64; 3] = [2, 4, 8];

/// What the user could change to make the work smaller.
pub struct Knob {
    /// How it is written before a value, such as `batch ` or `--length `.
    pub prefix: String,
    pub is_batch: bool,
    /// The user's value, and the one that the trace was made with.
    pub given: u64,
    pub traced: u64,
    /// The largest value that fits with no other change.
    pub fitting: u64,
    /// The largest value that may be suggested.
    pub most: u64,
    /// The program is known to take multiples of this.
    pub unit: u64,
}

impl Knob {
    /// The largest value that fits in the `changed` run, if above `fitting`. It is rounded like the values that ran.
    fn largest_with(&self, changed: &Replay, limit: Limit) -> Option<String> {
        let limit_bytes = (limit.bytes as f64 * (1.0 - limit.margin)) as u64;
        let largest = changed.largest_without_holes(self.traced, self.most, limit_bytes);
        let unit = (1..=self.unit.min(largest / 4)).rfind(|&it| self.unit.is_multiple_of(it)).unwrap_or(1);
        Some(largest - largest % unit).filter(|&it| it > self.fitting).map(|it| format!("{}{it}", self.prefix))
    }
}

/// A step that does not fit.
pub struct Step<'a> {
    pub trace: &'a Trace<'a>,
    pub replay: &'a Replay,
    pub limit: Limit,
    pub knob: Option<Knob>,
    pub had_grad_on: bool,
    /// How to turn expandable segments on, if this PyTorch has them.
    pub to_expand: Option<String>,
}

/// A change that applies to this step.
struct Change<'a> {
    kind: RemedyKind,
    text: String,
    /// For an estimate, the share of the limit to keep clear.
    margin: Option<f64>,
    apply: Box<dyn Fn(&Trace<'a>) -> Trace<'a>>,
}

fn estimate<'a>(way: Way, apply: impl Fn(&Trace<'a>) -> Trace<'a> + 'static) -> Change<'a> {
    let (kind, text) = way.advice();
    let margin = if kind == RemedyKind::Precision { PRECISION_MARGIN } else { ESTIMATE_MARGIN };
    Change { kind, text, margin: Some(margin), apply: Box::new(apply) }
}

impl<'a> Step<'a> {
    /// The user's value, as a share of the trace's.
    fn share(&self) -> f64 {
        self.knob.as_ref().map_or(1.0, |knob| knob.given as f64 / knob.traced as f64)
    }

    /// The remedy for a run that would be `changed`, at `share` times the trace's value.
    pub fn priced(
        &self,
        kind: RemedyKind,
        text: impl Into<String>,
        changed: &Replay,
        share: f64,
        limit: Limit,
    ) -> Remedy {
        let fits = changed.fits(share, limit);
        let peak_bytes = changed.peak_within(share, if fits { limit.bytes } else { u64::MAX }).0;
        let remedy = Remedy::new(kind, text, Some(self.replay.peak(self.share()).0.saturating_sub(peak_bytes)));
        Remedy { peak_bytes: Some(peak_bytes), enough: Some(fits), ..remedy }
    }

    /// Prices `ways` applied together. `enough` is left unknown if an estimate is too near the limit to tell.
    fn price_of(&self, kind: RemedyKind, text: String, ways: &[&Change<'a>]) -> Remedy {
        let first = (ways[0].apply)(self.trace);
        let changed = ways[1..].iter().fold(first, |trace, way| (way.apply)(&trace)).replay();
        let margin = ways.iter().filter_map(|way| way.margin).reduce(f64::max);
        let limit = Limit { margin: margin.unwrap_or(self.limit.margin), ..self.limit };
        let knob = self.knob.as_ref().filter(|_| matches!(kind, RemedyKind::Checkpointing | RemedyKind::Precision));
        let allows = knob.and_then(|knob| knob.largest_with(&changed, limit));
        let remedy = self.priced(kind, text, &changed, self.share(), limit);
        let is_clear = |&enough: &bool| enough || margin.is_none() || remedy.peak_bytes > Some(limit.bytes);
        Remedy { estimate: margin.is_some(), enough: remedy.enough.filter(is_clear), allows, ..remedy }
    }

    fn bytes(&self, counts: impl Fn(&Tensor) -> bool) -> u64 {
        self.trace.tensors.iter().filter(|it| counts(it)).map(|it| it.span.bytes).fold(0, u64::saturating_add)
    }

    fn blocks(&self) -> BTreeSet<&'a str> {
        self.trace.tensors.iter().filter(|it| it.is_saved()).filter_map(changes::block_of).collect()
    }

    fn accumulation(&self) -> Option<Remedy> {
        let Knob { given, traced, .. } =
            *self.knob.as_ref().filter(|knob| knob.is_batch && self.trace.is_training())?;
        let changed = changes::accumulated(self.trace).replay();
        let most = changed.largest_batch(traced, given - 1, self.limit);
        let mut parts = (1..=most).rev().filter(|part| given.is_multiple_of(*part));
        let part = parts.find(|&part| changed.fits(part as f64 / traced as f64, self.limit))?;
        let (kind, text) = Way::Accumulation { parts: given / part, batch: part }.advice();
        Some(self.priced(kind, text, &changed, part as f64 / traced as f64, self.limit))
    }

    fn expandable_segments(&self) -> Option<Remedy> {
        let limit = Limit { is_expandable: true, ..self.limit };
        let remedy = self.priced(RemedyKind::Allocator, self.to_expand.as_ref()?, self.replay, self.share(), limit);
        (remedy.enough == Some(true)).then_some(remedy)
    }

    fn no_grad(&self) -> Option<Change<'a>> {
        (self.had_grad_on && !self.trace.is_training()).then(|| estimate(Way::NoGrad(None), changes::without_graph))
    }

    fn lean_optimizer(&self) -> Option<Change<'a>> {
        let is_temporary = |it: &&Tensor| it.is_optimizers_temporary() && it.named.is_in(Routine::OptimizerStep);
        let way = Way::lean_optimizer(&self.trace.tensors.iter().find(is_temporary)?.named);
        let can_fuse = matches!(way, Way::LeanOptimizer { can_fuse: true });
        let way = estimate(way, |trace| changes::with_lean_optimizer(trace, 1));
        // Only a fused optimizer is priced exactly: a loop over the parameters still makes one parameter's temporaries.
        Some(Change { margin: way.margin.filter(|_| !can_fuse), ..way })
    }

    fn chunked_loss(&self) -> Option<Change<'a>> {
        let vocabulary = changes::vocabulary(self.trace)?;
        let change = move |trace: &Trace<'a>| changes::with_chunked_loss(trace, vocabulary, LOSS_PIECES);
        Some(estimate(Way::ChunkedLoss, change))
    }

    fn precision(&self) -> Option<Change<'a>> {
        let is_narrow = |it: &Tensor| matches!(self.trace.dtype(it), Some("float16" | "bfloat16"));
        let is_wide = self.bytes(is_narrow) < self.bytes(|it| changes::is_float32(self.trace, it)) / LITTLE;
        is_wide.then(|| match self.trace.is_training() {
            true => estimate(Way::MixedPrecision, changes::autocast),
            false => estimate(Way::HalfPrecision, changes::halved),
        })
    }

    fn small_optimizer(&self) -> Option<Change<'a>> {
        let is_state = |it: &Tensor| it.named.purpose == Purpose::OptimizerState && it.span.died == NEVER;
        (self.bytes(|it| is_state(it) && changes::is_float32(self.trace, it)) > self.bytes(is_state) / 2)
            .then(|| estimate(Way::SmallOptimizer, |trace| changes::with_lean_optimizer(trace, 4)))
    }

    fn checkpointing(&self) -> Option<Change<'a>> {
        let blocks = self.blocks();
        let name = |path: &&str| module_pattern(&ModuleName { path: (*path).into(), class: "layers".into() });
        let names = Vec::from_iter(blocks.iter().map(name).collect::<BTreeSet<_>>());
        let (number, names) = (count(blocks.len() as u64, "block"), names[..names.len().min(6)].join(", "));
        let way = Way::Checkpointing(Some(format!("{number} of {names}")));
        (blocks.len() > 1 && self.bytes(|it| it.named.is_in(Routine::Checkpointing)) == 0)
            .then(|| estimate(way, changes::checkpointed))
    }

    fn sharding(&self, cards: u64) -> Option<Change<'a>> {
        let blocks = self.blocks().len() as u64;
        let is_sharder = |file: &str| file.contains("/fsdp/") || file.contains("/deepspeed/");
        let is_sharded =
            |it: &Tensor| it.named.located.stack.iter().any(|frame| frame.file.as_deref().is_some_and(is_sharder));
        let is_on = || self.trace.tensors.iter().filter(|it| it.span.died == NEVER).any(is_sharded);
        (blocks > 1 && !is_on())
            .then(|| estimate(Way::Sharding { cards }, move |trace| changes::sharded(trace, cards, blocks)))
    }

    /// The fewest of `ways` that are enough together. They are applied in their order.
    fn combination(&self, ways: &[(Change<'a>, Remedy)]) -> Option<Remedy> {
        let mut sets: Vec<u32> = (0..1 << ways.len()).filter(|set: &u32| set.count_ones() > 1).collect();
        sets.sort_by_key(|set| set.count_ones());
        let price = |set: u32| {
            let chosen: Vec<_> =
                (0..ways.len()).filter(|index| set >> index & 1 == 1).map(|index| &ways[index].0).collect();
            let texts: Vec<_> = chosen.iter().map(|way| way.text.as_str()).collect();
            self.price_of(RemedyKind::Combination, format!("Do all of these. {}", texts.join(" ")), &chosen)
        };
        let of_all = price(*sets.last()?);
        (of_all.enough == Some(true)).then(|| sets.into_iter().map(price).find(|remedy| remedy.enough == Some(true)))?
    }

    /// The remedies, with those that are enough first, and then in order of how little they change the results.
    pub fn remedies(&self) -> Vec<Remedy> {
        let needs_bytes = self.replay.peak(self.share()).0;
        let is_worthwhile = |it: &Remedy| it.enough == Some(true) || it.saves_bytes >= Some(needs_bytes / LITTLE);
        let priced = |way: Change<'a>| {
            let remedy = self.price_of(way.kind, way.text.clone(), &[&way]);
            (way, remedy)
        };
        // Checkpointing is last, since it changes the order of the tensors.
        let rows = [
            Self::no_grad,
            Self::lean_optimizer,
            Self::chunked_loss,
            Self::precision,
            Self::small_optimizer,
            Self::checkpointing,
        ];
        let ways: Vec<_> = rows.iter().filter_map(|row| row(self)).map(priced).collect();
        let mut remedies: Vec<_> = ways.iter().map(|it| it.1.clone()).filter(is_worthwhile).collect();
        let is_any_enough = remedies.iter().any(|it| it.enough == Some(true));
        remedies.extend(self.expandable_segments().into_iter().chain(self.accumulation()));
        remedies.extend((!is_any_enough).then(|| self.combination(&ways)).flatten());
        // More cards cost much, and are no way out where the activations fill the card.
        let sharded =
            Vec::from_iter(CARDS.into_iter().filter_map(|cards| self.sharding(cards)).map(|way| priced(way).1));
        let helps = |it: &Remedy| it.enough == Some(true) || it.saves_bytes >= Some(needs_bytes / 4);
        if sharded.last().is_some_and(helps) {
            remedies.extend(sharded);
        }
        remedies.sort_by_key(|it| (it.enough != Some(true), disruption(it.kind)));
        remedies
    }
}
