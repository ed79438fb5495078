//! Matching the arrays that a walk finds to sites, and keeping each site's last answer.

use crate::recorder::Recorder;
use foldhash::HashMap;
use gpuleak_ledger::Charge;
use gpuleak_recording::notes::{Holder, HolderKind, Holders, Note, SiteHolders};
use gpuleak_recording::write::{NoteRing, Writer};
use gpuleak_recording::{Amount, RecordId};
use std::cmp::Reverse;
use std::rc::Rc;

const KEPT_SITES: usize = 1000;
const KEPT_PATHS: usize = 4;
/// This many blocks of one site without a holder are worth a longer search.
const MANY_BLOCKS: u64 = 24;

/// The result of one walk.
pub struct Tally<'a> {
    recorder: &'a Recorder,
    /// By address, with whether a holder has been found.
    blocks: Vec<(u64, Charge, bool)>,
    held: HashMap<(u32, Rc<str>, HolderKind, bool), Amount>,
    pub graphs: Vec<(String, u64)>,
}

impl<'a> Tally<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        let cuda = recorder.blocks.select(|address, block| Some((address, block.charge))).into_iter();
        let cuda = cuda.filter(|&(_, charge)| recorder.kind_of(charge).is_some_and(|kind| kind.is_in_use()));
        let mut blocks: Vec<_> =
            recorder.arrays.all().into_iter().chain(cuda).map(|(address, charge)| (address, charge, false)).collect();
        blocks.sort_unstable_by_key(|&(address, ..)| address);
        Self { recorder, blocks, held: HashMap::default(), graphs: Vec::new() }
    }

    /// The block that `address` lies in, unless a shorter path has claimed it.
    pub fn claim(&mut self, address: u64) -> Option<Charge> {
        let index = self.blocks.partition_point(|&(start, ..)| start <= address).checked_sub(1)?;
        let (start, charge, is_claimed) = &mut self.blocks[index];
        let is_handle = !self.recorder.kind_of(*charge)?.layer.facts().has_addresses;
        let is_inside = address - *start < if is_handle { 1 } else { charge.bytes };
        (is_inside && !std::mem::replace(is_claimed, true)).then_some(*charge)
    }

    /// Whether a block starts at `address`.
    pub fn has_block_at(&self, address: u64) -> bool {
        self.blocks.binary_search_by_key(&address, |&(start, ..)| start).is_ok()
    }

    pub fn add(&mut self, block: Charge, path: Rc<str>, kind: HolderKind, is_dead: bool) {
        let amount = self.held.entry((block.site, path, kind, is_dead)).or_default();
        *amount = *amount + Amount { bytes: block.bytes, blocks: 1 };
    }

    /// Whether much is unaccounted for, at one site or at all, that a Python object could be holding.
    pub fn misses_much(&self, only_site: Option<RecordId>) -> bool {
        let could_be_held = |charge: Charge| {
            // Numba has no pool, so its arrays are plain CUDA blocks.
            let is_from_python = self.recorder.writer.is_python_site(RecordId(charge.site));
            let is_pythons = self
                .recorder
                .kind_of(charge)
                .is_some_and(|kind| (kind.is_array() || is_from_python) && !kind.workspace);
            is_pythons && only_site.is_none_or(|site| site.0 == charge.site)
        };
        let total = |only_missed: bool| {
            let blocks = self
                .blocks
                .iter()
                .filter(|&&(_, charge, is_claimed)| could_be_held(charge) && !(only_missed && is_claimed));
            blocks.map(|(_, charge, _)| Amount { bytes: charge.bytes, blocks: 1 }).sum::<Amount>()
        };
        let (all, missed) = (total(false), total(true));
        let is_in_graphs = self.graphs.iter().any(|&(_, nodes)| nodes >= missed.blocks);
        let is_many = missed.blocks >= MANY_BLOCKS && missed.blocks > all.blocks / 2;
        !is_in_graphs && (is_many || only_site.is_none() && missed.bytes > all.bytes / 3)
    }
}

/// What all the walks so far have found.
#[derive(Default)]
pub struct Answers {
    walks: u64,
    sites: HashMap<RecordId, SiteHolders>,
    graphs: Vec<(String, u64)>,
    smallest_graphs: HashMap<String, u64>,
    latest: NoteRing,
}

fn reached(answer: &SiteHolders) -> Amount {
    answer.holders.iter().map(|holder| holder.amount).sum()
}

fn reached_share(answer: &SiteHolders) -> f64 {
    reached(answer).blocks as f64 / (reached(answer).blocks + answer.unreached_blocks).max(1) as f64
}

impl Answers {
    /// An earlier answer stands where the new walk saw much less: `main()` may have returned since.
    pub fn update(&mut self, writer: &Writer, mut tally: Tally) {
        self.sites.retain(|&site, answer| answer.clock >= writer.first_allocation_clock(site));
        let mut found = HashMap::<u32, SiteHolders>::default();
        for (_, charge, is_claimed) in &tally.blocks {
            found.entry(charge.site).or_default().unreached_blocks += u64::from(!is_claimed);
        }
        for ((site, path, kind, is_dead), amount) in tally.held {
            found.entry(site).or_default().holders.push(Holder { path: path.to_string(), kind, amount, is_dead });
        }
        for (site, mut answer) in found {
            (answer.site, answer.clock) = (RecordId(site), writer.clock());
            answer.holders.sort_by(|a, b| (b.amount.bytes, &a.path).cmp(&(a.amount.bytes, &b.path)));
            answer.holders.truncate(KEPT_PATHS);
            if self.sites.get(&answer.site).is_none_or(|earlier| reached_share(&answer) >= reached_share(earlier) / 2.0)
            {
                self.sites.insert(answer.site, answer);
            }
        }
        tally.graphs.retain(|(path, nodes)| {
            let smallest = self
                .smallest_graphs
                .entry(path.clone())
                .and_modify(|least| *least = (*least).min(*nodes))
                .or_insert(*nodes);
            *nodes >= *smallest * 2
        });
        tally.graphs.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        tally.graphs.truncate(KEPT_PATHS);
        if !tally.graphs.is_empty() {
            self.graphs = tally.graphs;
        }

        let mut sites: Vec<_> = self.sites.values().filter(|answer| !answer.holders.is_empty()).cloned().collect();
        sites.sort_by_key(|answer| (Reverse(reached(answer).bytes), answer.site));
        sites.truncate(KEPT_SITES);
        self.walks += 1;
        writer.add_note_to(
            &mut self.latest,
            &Note::Holders(Holders { number: self.walks, sites, graphs: self.graphs.clone() }),
        );
    }
}
