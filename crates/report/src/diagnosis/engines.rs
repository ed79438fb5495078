//! What an inference engine's run shows that no owner and no failed request does.

use super::thresholds::{Share, is_sizeable};
use crate::model::{Observation, ObservationKind};
use crate::named::{NamedRecording, NamedSite};
use crate::words::{count, size};
use gpuleak_recording::engines::{ENGINES, Engine, Part, Refusal};
use gpuleak_recording::{Amount, End, Layer, Memory};

/// A pool with no arrays to judge that took more after the first quarter of the work.
fn hidden_growth(run: &NamedRecording, engine: &Engine) -> Option<Observation> {
    let pool = engine.pool.as_ref().filter(|pool| run.sites().all(|it| it.site.kind.pool != Some(pool.layer)))?;
    let is_the_pools = |it: &NamedSite| {
        (it.site.kind.layer, it.site.kind.memory, it.site.kind.is_in_use()) == (Layer::Cuda, Memory::Device, true)
            && it.located.stack.iter().any(|frame| frame.tags.unfollowed_pool == Some(engine.title))
    };
    let sites = run.sites().filter(is_the_pools).filter(|it| it.site.last_allocation_launches > 0);
    let amount: Amount = sites.clone().map(|it| it.site.after_last_allocation).sum();
    let latest = sites.max_by_key(|it| it.site.last_allocation_clock)?;
    let is_late = Share::Quarter.is_exceeded(latest.site.last_allocation_launches, run.recording.launches());
    let text = format!(
        "{}'s pool grew by {} in {} during the work. Its arrays cannot be seen in this release, so that may be a leak.",
        pool.facts.title,
        size(amount.bytes),
        count(amount.blocks, "step")
    );
    let (kind, place, bytes) = (ObservationKind::HiddenGrowth, latest.located.place.clone(), amount.bytes);
    (is_late && is_sizeable(run, latest.site.kind, bytes)).then_some(Observation {
        kind,
        place,
        bytes,
        text,
        is_ongoing: true,
    })
}

/// An engine works out whether its cache will do, and gives up before it asks for it.
fn failed_start(run: &NamedRecording, engine: &'static Engine) -> Option<Observation> {
    let Refusal { trial_cache, advice } =
        engine.refusal.as_ref().filter(|_| matches!(run.recording.end, Some(End::Exit(1..))))?;
    let of_part =
        |part| run.sites().filter(move |it| it.site.kind.is_in_use() && it.engine() == Some((engine, Some(part))));
    let largest = of_part(Part::Weights).max_by_key(|it| it.site.allocated.bytes)?;
    let text = format!(
        "{} failed after it had loaded weights, and before it made its key-value cache. {advice}",
        engine.title
    );
    let (kind, place) = (ObservationKind::FailedStart, largest.located.place.clone());
    // A cache that is gone counts too, since an engine that fails while it serves frees its cache on the way out.
    let is_trial = |it: NamedSite| it.located.stack.iter().any(|frame| frame.function.as_deref() == Some(trial_cache));
    let had_cache = of_part(Part::Cache).chain(of_part(Part::ExtensibleCache)).any(|it| !is_trial(it));
    (!had_cache).then_some(Observation { kind, place, bytes: 0, text, is_ongoing: false })
}

/// For a run with no finding.
pub fn observe(run: &NamedRecording) -> Option<Observation> {
    ENGINES.iter().find_map(|engine| hidden_growth(run, engine).or_else(|| failed_start(run, engine)))
}
