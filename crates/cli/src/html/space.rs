//! One kind of memory on one device: the sites whose bytes can be added up, and the findings that they belong to.

use gpuleak_recording::read::Recording;
use gpuleak_recording::{Memory, RecordId, notes};
use gpuleak_report::model::{Finding, OutOfMemory, Place, Process, Site};
use gpuleak_report::{grouped, out_of_memory_events};
use std::cmp::Reverse;
use std::collections::HashMap;

/// Bytes that are live, held at the peak, ever allocated and held at the error; then live blocks and allocations.
/// The page knows this order.
pub type Figures = [u64; 6];
const LIVE: usize = 0;
const AT_PEAK: usize = 1;
const AT_ERROR: usize = 3;
/// The charts set the sites of this many findings apart.
const CHARTED_FINDINGS: usize = 4;
/// How many bands a chart names, which is as many as the page has colours for.
const NAMED_BANDS: usize = 8;

pub fn add(sum: Figures, more: Figures) -> Figures {
    std::array::from_fn(|index| sum[index].saturating_add(more[index]))
}

pub struct Space<'a> {
    pub memory: Memory,
    pub device: Option<u8>,
    /// The findings' sites first, in the findings' order, and then the sites that hold the most.
    pub sites: Vec<&'a Site>,
    /// The error that set the verdict, if it was about this memory.
    pub error: Option<(&'a OutOfMemory, &'a notes::OutOfMemory)>,
    findings: HashMap<RecordId, (usize, &'a Finding)>,
    at_error: HashMap<RecordId, u64>,
}

/// Sites that a chart draws as one: a finding's, the other sites of a line or, with no `place`, all that are left.
pub struct Band<'a> {
    pub finding: Option<usize>,
    pub place: Option<&'a Place>,
    pub sites: Vec<&'a Site>,
    pub lines: usize,
}

impl<'a> Space<'a> {
    /// All of a process's spaces. That of the first finding comes first.
    pub fn all(recording: &'a Recording, process: &'a Process) -> Vec<Self> {
        let in_use = process.sites.iter().filter(|site| !site.segment && !site.imported);
        let alike = grouped(in_use, |site| (site.memory, site.device));
        let mut spaces: Vec<_> = alike.into_iter().map(|sites| Self::new(recording, process, sites)).collect();
        let blamed = process.findings.first().map(|first| (first.memory, first.device));
        spaces.sort_by_cached_key(|it| {
            (Some((it.memory, it.device)) != blamed, it.memory, Reverse(it.total(&it.sites)[AT_PEAK]))
        });
        spaces
    }

    fn new(recording: &'a Recording, process: &'a Process, mut sites: Vec<&'a Site>) -> Self {
        let (memory, device) = (sites[0].memory, sites[0].device);
        let is_here = |error: &&OutOfMemory| (error.memory, error.device) == (memory, device);
        let last = process.out_of_memory.last().filter(is_here).filter(|_| process.verdict.is_out_of_memory());
        let noted =
            |last: &OutOfMemory| out_of_memory_events(recording).into_iter().find(|it| it.number == last.number);
        let error = last.and_then(|last| Some((last, noted(last)?)));
        let at_error = error.iter().flat_map(|(_, noted)| &noted.holdings).map(|&(id, held)| (id, held.bytes));
        // A site that two findings share goes to the earlier one, which is inserted last.
        let charted = process.findings.iter().enumerate().take(CHARTED_FINDINGS).rev();
        let findings = charted.flat_map(|it| it.1.sites.iter().map(move |&id| (id, it))).collect();
        let space = Self { memory, device, sites: Vec::new(), error, findings, at_error: at_error.collect() };
        sites.sort_by_cached_key(|site| space.importance(&[site]));
        Self { sites, ..space }
    }

    /// The position of the finding that a site belongs to.
    pub fn finding(&self, site: &Site) -> Option<usize> {
        self.findings.get(&site.id).map(|it| it.0)
    }

    pub fn bytes_at_error(&self, site: &Site) -> u64 {
        self.at_error.get(&site.id).copied().unwrap_or(0)
    }

    pub fn figures(&self, site: &Site) -> Figures {
        let at_error = self.bytes_at_error(site);
        [site.live_bytes, site.bytes_at_peak, site.allocated_bytes, at_error, site.live_blocks, site.allocations]
    }

    pub fn total(&self, sites: &[&Site]) -> Figures {
        sites.iter().map(|site| self.figures(site)).fold(Figures::default(), add)
    }

    fn importance(&self, sites: &[&Site]) -> impl Ord + use<> {
        let figures = self.total(sites);
        let held_bytes = figures[LIVE].max(figures[AT_PEAK]).max(figures[AT_ERROR]);
        (self.finding(sites[0]).unwrap_or(CHARTED_FINDINGS), Reverse((held_bytes, figures)))
    }

    /// The most important bands, and then one for the rest.
    pub fn bands(&self) -> Vec<Band<'a>> {
        let key = |site: &&'a Site| match self.findings.get(&site.id) {
            Some(&(index, finding)) => (Some(index), &*finding.place),
            None => (None, &*site.place),
        };
        let mut lines = grouped(self.sites.iter().copied(), key);
        lines.sort_by_cached_key(|sites| self.importance(sites));
        let rest = lines.split_off(NAMED_BANDS.min(lines.len()));
        let named = |sites: Vec<&'a Site>| {
            let (finding, place) = key(&sites[0]);
            Band { finding, place: Some(place), sites, lines: 1 }
        };
        let others = Band { finding: None, place: None, lines: rest.len(), sites: rest.concat() };
        lines.into_iter().map(named).chain([others]).filter(|band| band.lines > 0).collect()
    }
}
