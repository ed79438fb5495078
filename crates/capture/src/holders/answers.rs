//! What all the walks so far have found. Each site keeps the holders that were found while its pile was live.

use foldhash::HashMap;
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{Container, Holder, HolderKind, Holders, Note, SiteHolders, Trials, function_of_local};
use gpuleak_recording::write::{NoteRing, Writer};
use std::cmp::Reverse;

const KEPT_SITES: usize = 1000;
const LAST_TRACEBACK: &str = "sys.last_value -> ";
const KEPT_PATHS: usize = 4;
/// Memory from before attaching all shares one site, so that site keeps more paths.
const KEPT_OLDER_PATHS: usize = 200;
/// A holder's growth is taken over at least this many of its site's blocks, so that requests in flight do not decide it.
const GROWTH_BLOCKS: u64 = 16;

#[derive(Clone, Copy, Default)]
pub struct Occasion {
    pub ran_out: bool,
    pub is_exit: bool,
}

#[derive(Default)]
struct Known {
    answer: SiteHolders,
    /// The site's last two walk results that lie `GROWTH_BLOCKS` apart, the earlier first.
    steps: [Option<SiteHolders>; 2],
}

#[derive(Default)]
pub struct Answers {
    /// The latest facts about the program as a whole. The sites' holders are in `sites`.
    latest: Holders,
    sites: HashMap<RecordId, Known>,
    smallest_graphs: HashMap<String, u64>,
    ring: NoteRing,
    error_ring: NoteRing,
    /// For ordinary trials, and for those after an error.
    trial_rings: [NoteRing; 2],
}

/// Whether to keep the earlier walk's result, because it says more about the site's pile than the new one.
fn stands(earlier: &SiteHolders, new: &SiteHolders, occasion: Occasion) -> bool {
    let share = |answer: &SiteHolders| answer.reached().blocks as f64 / answer.blocks().max(1) as f64;
    let is_cycle = |answer: &SiteHolders| answer.holders.first().is_some_and(|it| it.kind == HolderKind::Cycle);
    let is_pile_gone = new.blocks() < earlier.blocks() / 2;
    // When `main()` returns, its objects are freed, become garbage, or wait in a framework's queue of frees.
    let is_let_go = is_cycle(new) && !is_cycle(earlier) || share(new) < 0.25;
    let is_aftermath = is_pile_gone || is_let_go && share(earlier) > 0.5 && earlier.blocks() > 4;
    let saw_less = share(new) < share(earlier) / 2.0 || earlier.is_thorough && share(new) < 0.25;
    occasion.is_exit && is_aftermath || saw_less && (!new.is_thorough || is_pile_gone)
}

/// A path's attribute suffix. Holders are matched by it, since a path's root varies with what runs during a walk.
fn tail(holder: &Holder) -> &str {
    let last_step = holder.path.rsplit(" -> ").next().unwrap_or_default();
    last_step.split_once('.').map_or(last_step, |(_, attributes)| attributes)
}

impl Known {
    fn add_growth(&mut self, answer: &mut SiteHolders) {
        match &self.steps[1] {
            Some(step) if answer.blocks() >= step.blocks() + GROWTH_BLOCKS => {
                self.steps = [self.steps[1].take(), Some(answer.clone())];
            }
            Some(step) if answer.blocks() >= step.blocks() / 2 => {}
            _ => self.steps = [None, Some(answer.clone())],
        }
        let Some(earlier) = &self.steps[0] else { return };
        for holder in &mut answer.holders {
            let mut alike = earlier.holders.iter().filter(|it| it.kind == holder.kind);
            let before =
                alike.clone().find(|it| it.path == holder.path).or_else(|| alike.find(|it| tail(it) == tail(holder)));
            holder.gained_blocks = Some(holder.amount.blocks.saturating_sub(before.map_or(0, |it| it.amount.blocks)));
        }
    }
}

fn largest(mut sites: Vec<SiteHolders>) -> Vec<SiteHolders> {
    sites.retain(|answer| !answer.holders.is_empty() || answer.is_thorough && answer.unreached_blocks > 1);
    sites.sort_by_key(|answer| (!answer.holders.is_empty(), Reverse(answer.reached().bytes), answer.site));
    sites.truncate(KEPT_SITES);
    sites
}

/// Drops `sys.last_value` from a path: at an error, that traceback's frames were running, and held their own variables.
fn as_at_error(holder: &mut Holder) {
    if !holder.is_dead && holder.path.starts_with(LAST_TRACEBACK) {
        [&mut holder.path, &mut holder.owner].into_iter().for_each(strip_last_traceback);
        holder.kind = HolderKind::Variable;
    }
}

fn strip_last_traceback(path: &mut String) {
    path.replace_range(..if path.starts_with(LAST_TRACEBACK) { LAST_TRACEBACK.len() } else { 0 }, "");
}

/// A function's own variable that held most of a site, unless it still does.
fn former_local(earlier: &SiteHolders, new: &SiteHolders) -> Option<(String, u64)> {
    let is_a_collection = |it: &Holder| it.container == Container::Plain && it.path.contains("[*]");
    let is_main = |it: &&Holder| {
        function_of_local(it.owner()).is_some() && is_a_collection(it) && it.amount.blocks > earlier.blocks() / 2
    };
    let main = earlier.holders.first().filter(is_main);
    let latest = main.map(|holder| (holder.owner().to_owned(), holder.amount.blocks));
    let most = [earlier.former_local.clone(), latest].into_iter().flatten().max_by_key(|&(_, blocks)| blocks);
    most.filter(|(owner, _)| new.holders.first().is_none_or(|holder| holder.owner() != owner))
}

impl Answers {
    pub fn update(&mut self, writer: &Writer, mut found: Holders, occasion: Occasion) {
        self.sites.retain(|&site, known| known.answer.clock >= writer.first_allocation_clock(site));
        for answer in &mut found.sites {
            answer.holders.sort_by(|a, b| (b.amount.bytes, &a.path).cmp(&(a.amount.bytes, &b.path)));
            let is_older = writer.site_kind(answer.site).is_some_and(|kind| kind.is_older);
            answer.holders.truncate(if is_older { KEPT_OLDER_PATHS } else { KEPT_PATHS });
            let known = self.sites.entry(answer.site).or_default();
            if !stands(&known.answer, answer, occasion) {
                known.add_growth(answer);
                answer.former_local = former_local(&known.answer, answer);
                known.answer = answer.clone();
            }
        }
        self.keep_program_facts(&mut found);
        if occasion.ran_out {
            found.sites.iter_mut().flat_map(|answer| &mut answer.holders).for_each(as_at_error);
            let note = Note::HoldersAtError(Holders { sites: largest(found.sites), ..self.latest.clone() });
            writer.add_note_to(&mut self.error_ring, &note);
        }
        let sites = largest(self.sites.values().map(|known| known.answer.clone()).collect());
        writer.add_note_to(&mut self.ring, &Note::Holders(Holders { sites, ..self.latest.clone() }));
    }

    pub fn store_trials(&mut self, writer: &Writer, mut trials: Trials, occasion: Occasion) {
        let note = if occasion.ran_out {
            trials.trials.iter_mut().flat_map(|trial| &mut trial.released).for_each(strip_last_traceback);
            Note::TrialsAtError(trials)
        } else {
            Note::Trials(trials)
        };
        writer.add_note_to(&mut self.trial_rings[usize::from(occasion.ran_out)], &note);
    }

    pub fn is_collector_off(&self) -> bool {
        self.latest.is_collector_off
    }

    fn keep_program_facts(&mut self, found: &mut Holders) {
        found.graphs.retain(|(path, nodes)| {
            let smallest = self.smallest_graphs.entry(path.clone()).or_insert(*nodes);
            *smallest = (*smallest).min(*nodes);
            *nodes >= *smallest * 2
        });
        found.graphs.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        found.graphs.truncate(KEPT_PATHS);
        let latest = &mut self.latest;
        if !found.graphs.is_empty() {
            latest.graphs = std::mem::take(&mut found.graphs);
        }
        for framework in found.frameworks.drain(..) {
            latest.frameworks.retain(|earlier| earlier.layer != framework.layer);
            latest.frameworks.push(framework);
        }
        (latest.number, latest.is_training) = (latest.number + 1, found.is_training.or(latest.is_training));
        latest.supports_sdpa = found.supports_sdpa.or(latest.supports_sdpa);
        latest.is_collector_off = found.is_collector_off;
        latest.unoptimized_bytes = found.unoptimized_bytes;
        latest.has_optimizer |= found.has_optimizer;
    }
}

#[cfg(test)]
mod tests {
    use super::{Holder, HolderKind, Known, Occasion, SiteHolders, stands};
    use gpuleak_recording::Amount;

    fn answer(holders: &[(&str, u64)], unreached_blocks: u64) -> SiteHolders {
        let holder = |&(path, blocks): &(&str, u64)| Holder {
            path: path.into(),
            amount: Amount { bytes: blocks, blocks },
            kind: if path == "cycle" { HolderKind::Cycle } else { HolderKind::Variable },
            ..Holder::default()
        };
        SiteHolders { holders: holders.iter().map(holder).collect(), unreached_blocks, ..SiteHolders::default() }
    }

    #[test]
    fn a_cycle_that_forms_after_the_work_is_not_the_holder() {
        let (earlier, garbage) = (answer(&[("history", 64)], 0), answer(&[("cycle", 100)], 0));
        assert!(stands(&earlier, &garbage, Occasion { is_exit: true, ran_out: false }));
        assert!(!stands(&earlier, &garbage, Occasion::default()));
    }

    #[test]
    fn only_a_thorough_walk_shows_that_nothing_holds_a_pile() {
        let (earlier, unreached) = (answer(&[("input", 1)], 0), answer(&[], 100));
        assert!(stands(&earlier, &unreached, Occasion::default()));
        assert!(!stands(&earlier, &SiteHolders { is_thorough: true, ..unreached }, Occasion::default()));
    }

    #[test]
    fn a_full_cache_gains_nothing_beside_a_leak() {
        let (mut known, mut latest) = (Known::default(), SiteHolders::default());
        for (cache, leak) in [(100, 5), (256, 13), (256, 30), (256, 50), (256, 52)] {
            let owner = if leak == 52 { "main() -> service" } else { "encode() -> self" };
            latest = answer(&[(&format!("{owner}.cache[*]"), cache), (&format!("{owner}.leak[*]"), leak)], 0);
            known.add_growth(&mut latest);
        }
        assert_eq!(latest.holders.iter().map(|it| it.gained_blocks).collect::<Vec<_>>(), [Some(0), Some(22)]);
    }
}
