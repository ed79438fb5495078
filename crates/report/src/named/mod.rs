//! A recording with its stacks named, and the lookups that the accounting, the diagnosis and `fit` all make.

pub mod answers;
pub mod purpose;

use crate::grouped;
use crate::model::{Frame, Holding, Purpose, Routine};
use crate::source::Code;
use crate::symbols::Located;
use answers::Answers;
use foldhash::HashMap;
use gpuleak_recording::engines::{Engine, Part};
use gpuleak_recording::read::{Recording, Site};
use gpuleak_recording::{Layer, RecordId, Role, notes};
use std::sync::Arc;

pub struct NamedRecording<'a> {
    pub recording: &'a Recording,
    /// Each site's named stack and purpose, in the order of the recording's sites.
    located: Vec<(Located, Purpose)>,
    /// These few sites are asked for once a finding and once a device, so they are listed beforehand.
    handles: Vec<RecordId>,
    pub holders: Answers<'a>,
    shapes: HashMap<RecordId, &'a notes::SiteShape>,
    pub code: Code,
    /// The clock and the time at the start of each bucket.
    timeline_ms: Vec<(u64, u64)>,
}

/// A site with its stack named.
#[derive(Clone, Copy)]
pub struct NamedSite<'a> {
    pub site: &'a Site,
    pub located: &'a Located,
    pub purpose: Purpose,
}

impl<'a> NamedRecording<'a> {
    /// `located` has one entry for each site.
    pub fn new(recording: &'a Recording, located: Vec<Located>, code: Code) -> Self {
        let holders = Answers::of(recording);
        let with_purpose = |(site, located): (&Site, Located)| {
            let purpose = purpose::of(site.kind, &located.stack, holders.main_holders(site.id).next());
            (located, purpose)
        };
        Self {
            recording,
            located: recording.sites.iter().zip(located).map(with_purpose).collect(),
            handles: recording.sites.iter().filter(|it| it.kind.role == Role::Handle).map(|it| it.id).collect(),
            holders,
            shapes: recording.notes.shapes.sites.iter().map(|noted| (noted.site, noted)).collect(),
            code,
            timeline_ms: recording.grid.buckets().map(|bucket| bucket.start).zip(recording.timeline_ms()).collect(),
        }
    }

    /// The time at the start of the bucket that `clock` lies in.
    pub fn ms_at(&self, clock: u64) -> Option<u64> {
        self.timeline_ms.iter().take_while(|&&(start, _)| start <= clock).last().map(|&(_, ms)| ms)
    }

    pub fn sites(&self) -> impl Iterator<Item = NamedSite<'_>> + Clone {
        self.recording.sites.iter().zip(&self.located).map(|(site, (located, purpose))| NamedSite {
            site,
            located,
            purpose: *purpose,
        })
    }

    pub fn site(&self, id: RecordId) -> Option<NamedSite<'_>> {
        let index = self.recording.sites.binary_search_by_key(&id, |site| site.id).ok()?;
        let (located, purpose) = &self.located[index];
        Some(NamedSite { site: &self.recording.sites[index], located, purpose: *purpose })
    }

    /// The sites of handles and of counted calls.
    pub fn handles(&self) -> impl Iterator<Item = NamedSite<'_>> + Clone {
        self.handles.iter().filter_map(|&id| self.site(id))
    }

    /// The sites under which a call that allocates nothing is counted.
    pub fn calls_of(&self, call: &'static str) -> impl Iterator<Item = NamedSite<'_>> {
        self.handles().filter(move |named| self.recording.text(named.site.origin.call).as_deref() == Some(call))
    }

    /// A site's largest array. Skips a note from before its first allocation: the site reused a folded stack's record.
    pub fn shape_of(&self, site: &Site) -> Option<&'a notes::SiteShape> {
        self.shapes.get(&site.id).copied().filter(|noted| noted.clock >= site.first_allocation_clock)
    }

    pub fn device(&self, index: u8) -> Option<&'a notes::Device> {
        self.recording.notes.devices.iter().find(|device| device.index == index)
    }

    /// The most that a layer can have on a device: its pool's cap, or the card.
    pub fn limit_bytes(&self, layer: Layer, device: Option<u8>) -> Option<u64> {
        self.holders.cap_bytes(layer, device).or_else(|| self.device(device?)?.total_bytes)
    }
}

impl<'a> NamedSite<'a> {
    /// The frames inside the outermost call of a module, and the rest. None if no module was being called.
    pub fn split_at_model_call(&self) -> Option<[&'a [Arc<Frame>]; 2]> {
        let stack = &self.located.stack;
        Some(stack.split_at(stack.iter().rposition(|frame| frame.tags.purpose == Some(Purpose::Activations))?).into())
    }

    /// The engine that allocates at this site, and which part of its memory the site is.
    pub fn engine(&self) -> Option<(&'static Engine, Option<Part>)> {
        let mut tags = self.located.stack.iter().filter_map(|frame| frame.tags.engine);
        tags.clone().find(|it| it.1.is_some()).or_else(|| tags.next())
    }

    pub fn is_in(&self, routine: Routine) -> bool {
        self.located.stack.iter().any(|frame| frame.tags.routine == Some(routine))
    }
}

/// Groups sites by blamed line, layer, kind of memory and device.
pub fn by_line<'a>(sites: impl Iterator<Item = NamedSite<'a>>) -> Vec<Vec<NamedSite<'a>>> {
    grouped(sites, |&NamedSite { site, located, .. }| {
        (&located.place, site.kind.layer, site.kind.memory, site.kind.device)
    })
}

/// Sums bytes by blamed line, the largest first.
pub fn sum_by_line<'a>(run: &NamedRecording, parts: impl Iterator<Item = (NamedSite<'a>, u64)>) -> Vec<Holding> {
    let sum = |line: Vec<(NamedSite, u64)>| {
        let bytes = line.iter().fold(0u64, |sum, &(_, bytes)| sum.saturating_add(bytes));
        Holding { place: line[0].0.located.place.clone(), bytes, held_by: answers::of_line(run, &line, bytes) }
    };
    let lines = grouped(parts.filter(|&(_, bytes)| bytes > 0), |&(named, _)| &named.located.place);
    let mut holdings: Vec<_> = lines.into_iter().map(sum).collect();
    holdings.sort_by_key(|holding| std::cmp::Reverse(holding.bytes));
    holdings
}

/// Like [`sum_by_line`], for memory in use. Segments are left out, as their arrays are counted.
pub fn holdings_by_line<'a>(run: &NamedRecording, held: impl Iterator<Item = (NamedSite<'a>, u64)>) -> Vec<Holding> {
    sum_by_line(run, held.filter(|(named, _)| named.site.kind.is_in_use()))
}
