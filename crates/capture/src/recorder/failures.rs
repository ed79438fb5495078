//! Calls that failed: out of memory, and frees that CUDA refused.

use super::snapshots::{Postscripts, Snapshots};
use super::{Budget, CudaRequest, Recorder, shape_being_made};
use crate::driver;
use crate::sys::stacks::wiping_after;
use crate::sys::thread;
use gpuleak_ledger::{Charge, Family, Map, Misuse, lock, space};
use gpuleak_recording::notes::{FailedFree, FreeFault, Holes, Note, OutOfMemory, Segment};
use gpuleak_recording::write::NoteRing;
use gpuleak_recording::{Layer, Memory, RecordId, Role, SiteKind};
use gpuleak_secrets::mask_source;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Explaining a refused free looks at every block, so after this many at one stack they are only counted.
const EXPLAINED_FREES: u64 = 32;

#[derive(Clone, Copy)]
enum Refuser {
    Cuda,
    /// A pool on its own, with what is left under its cap.
    Pool {
        left_bytes: Option<u64>,
    },
}

#[derive(Default)]
pub struct Failures {
    snapshots: Snapshots,
    retries: Postscripts,
    /// The time budget for the slow parts of a snapshot, so that thousands of errors stay cheap.
    details: Budget<500, 20>,
    lists: Budget<500, 20>,
    /// The size of the last segment that CUDA refused.
    refused_segment_bytes: AtomicU64,
    /// One more than the clock at that refusal, until an error has been attributed to it.
    segment_refused_at: AtomicU64,
    refused_segments: Mutex<NoteRing>,
    /// A budget for refused segments: a pool that keeps emptying itself must not use up the time for real errors.
    segment_details: Budget<100, 2>,
    latest_number: AtomicU64,
    noted_frees: Map<(RecordId, FreeFault), ()>,
}

/// The frameworks' allocator settings that the environment has.
pub fn allocator_settings() -> Vec<(String, String)> {
    let setting = |&name: &&str| Some((name.into(), mask_source(&std::env::var(name).ok()?)));
    Layer::all().flat_map(|layer| layer.facts().settings).filter_map(setting).collect()
}

impl Recorder {
    /// A CUDA call ran out of memory. If a pool asked, that is not yet an error: it will empty itself and retry.
    pub fn cuda_refused(&self, request: &CudaRequest) {
        let site = self.cuda_site(request);
        match site.is_some().then(|| self.writer.site_kind(site)).flatten() {
            Some(SiteKind { role: Role::Segment, pool: Some(pool), memory, device, .. }) => {
                self.segment_refused(site, SiteKind::new(pool, memory, device), request.bytes);
            }
            // PyTorch's async backend also retries, and tries sizes out. Its exception says when it has given up.
            Some(SiteKind { role: Role::Unpooled, layer, memory, device, .. }) if request.is_ordered => {
                self.segment_refused(site, SiteKind::new(layer, memory, device), request.bytes);
            }
            Some(kind) => {
                let number = self.out_of_memory(site, kind, Some(request.bytes), Refuser::Cuda);
                thread::current().last_refusal.set(Some((number, request.bytes)));
            }
            None => {}
        }
    }

    /// Keeps a snapshot in case the process ends here, before the pool can say that it gave up.
    fn segment_refused(&self, site: RecordId, arrays: SiteKind, bytes: u64) {
        let failures = &self.failures;
        thread::current().segment_refused.set(true);
        failures.refused_segment_bytes.store(bytes, Relaxed);
        failures.segment_refused_at.store(self.writer.clock() + 1, Relaxed);
        let describe = self.describe(site, arrays, Some(bytes), Refuser::Cuda, &failures.segment_details);
        let note = Note::RefusedSegment(describe(failures.latest_number.load(Relaxed) + 1));
        self.writer.add_note_to(&mut lock(&failures.refused_segments), &note);
    }

    /// A CUDA call succeeded. If it repeats one that just failed, the caller made room, as Numba does, and all is well.
    #[inline]
    pub(super) fn cuda_granted(&self, bytes: u64) {
        if let Some((number, _)) = thread::current().last_refusal.take().filter(|&(_, refused)| refused == bytes) {
            self.failures.retries.add(&self.writer, number, &Note::Retried(number));
        }
    }

    /// A pool gave up on a request. One that names no size, such as a pool's start, is as large as its segment.
    pub fn pool_refused(&self, kind: SiteKind, bytes: Option<u64>) {
        self.pool_refused_with(kind, bytes, None);
    }

    /// Like [`Self::pool_refused`], with what is left under the pool's cap if the cap is why it refused.
    pub fn pool_refused_with(&self, kind: SiteKind, bytes: Option<u64>, cap_left_bytes: Option<u64>) {
        let site = self.array_site(thread::current(), kind, bytes.unwrap_or(0));
        if site.is_some() {
            let was_just_refused = self.failures.segment_refused_at.swap(0, Relaxed) == self.writer.clock() + 1;
            let saw_refusal = thread::current().segment_refused.replace(false)
                || kind.layer.facts().grows_on_other_threads && was_just_refused;
            let segment_bytes = saw_refusal.then(|| self.failures.refused_segment_bytes.load(Relaxed));
            let refuser = match cap_left_bytes {
                None if saw_refusal => Refuser::Cuda,
                left_bytes => Refuser::Pool { left_bytes },
            };
            self.out_of_memory(site, kind, bytes.or(segment_bytes), refuser);
        }
    }

    /// A call that names no size, such as creating a context or launching a kernel, ran out of memory.
    pub fn call_refused(&self, call: &'static str, device: Option<u8>) {
        let site = self.call_site(Role::Call, device, call);
        if site.is_some() {
            self.out_of_memory(site, SiteKind::new(Layer::Cuda, Memory::Device, device), None, Refuser::Cuda);
        }
    }

    /// The free space in the pool of these arrays.
    fn holes(&self, arrays: SiteKind) -> Option<Holes> {
        const PINNING_SITES: usize = 16;
        const MAPPED_PIECES: usize = 2000;
        let is_the_pools = |kind: SiteKind| {
            (kind.pool, kind.memory, kind.device) == (Some(arrays.layer), arrays.memory, arrays.device)
                && !kind.captured
        };
        let mut segments = self.segments.all();
        segments.retain(|&(_, segment)| self.kind_of(segment).is_some_and(is_the_pools));
        if segments.is_empty() || !arrays.layer.facts().has_addresses {
            return None;
        }
        let mut holes = wiping_after(|| space::holes(&segments, self.arrays.all()));
        let unmapped = holes.shorten(MAPPED_PIECES);
        let noted = |charge: &Charge| (RecordId(charge.site), charge.bytes);
        let mapped = |it: &space::Layout| Segment { bytes: it.bytes, pieces: it.pieces.iter().map(noted).collect() };
        Some(Holes {
            free_bytes: holes.free_bytes,
            largest_bytes: holes.largest_bytes,
            pinned_by: holes.pinned_by.iter().take(PINNING_SITES).map(noted).collect(),
            segments: holes.segments.iter().map(mapped).collect(),
            unmapped_segments: unmapped.len() as u64,
            unmapped_bytes: unmapped.iter().map(|segment| segment.bytes).sum(),
        })
    }

    /// Stores a snapshot, and returns its number.
    fn out_of_memory(&self, site: RecordId, kind: SiteKind, request_bytes: Option<u64>, refuser: Refuser) -> u64 {
        let describe = self.describe(site, kind, request_bytes, refuser, &self.failures.details);
        self.alarms.ran_out(self);
        let number = self.failures.snapshots.take(&self.writer, |number| Note::OutOfMemory(describe(number)));
        self.failures.latest_number.fetch_max(number, Relaxed);
        self.failures.lists.spend(&self.writer, || self.list_blocks(Some(number)));
        number
    }

    /// Asks the driver and NVML about a failed request. The closure builds the snapshot, and may run under a lock.
    fn describe<const FIRST_MS: u64, const PER_MILLE: u64>(
        &self,
        site: RecordId,
        kind: SiteKind,
        request_bytes: Option<u64>,
        refuser: Refuser,
        budget: &Budget<FIRST_MS, PER_MILLE>,
    ) -> impl FnOnce(u64) -> OutOfMemory {
        self.writer.failed(site);
        let card_free_bytes = kind.device.and_then(driver::free_bytes);
        let shape = request_bytes.filter(|_| kind.layer == Layer::PyTorch).and_then(shape_being_made);
        let details = budget.spend(&self.writer, || {
            if kind.layer == Layer::PyTorch {
                self.note_tensor(site, 0, false);
                self.store_shapes();
            }
            (kind.device.and_then(|device| self.usage(device)), self.holes(kind), self.sample_uses())
        });
        let (usage, holes, uses) = details.unwrap_or_default();
        let settings = Some(allocator_settings());
        // With several cards, each thread may have one of its own.
        let threads_at_work = self.turns.threads_at_work().filter(|_| self.devices.len() == 1);
        move |number| OutOfMemory {
            number,
            clock: self.writer.clock(),
            elapsed_ms: self.writer.elapsed_ms(),
            site,
            layer: kind.layer,
            memory: kind.memory,
            device: kind.device,
            request_bytes,
            shape,
            cuda_refused: matches!(refuser, Refuser::Cuda),
            cap_left_bytes: if let Refuser::Pool { left_bytes } = refuser { left_bytes } else { None },
            card_free_bytes,
            holdings: self.holdings_awake(),
            launches: self.writer.launches(),
            steps: self.writer.steps(),
            threads_at_work,
            usage,
            holes,
            uses,
            settings,
        }
    }

    pub fn free_refused(&self, call: &'static str, family: Family, address: u64, code: i32) {
        let site = self.call_site(Role::Call, None, call);
        if !site.is_some() || self.writer.failed(site) > EXPLAINED_FREES {
            return;
        }
        let (fault, allocated_at) = match self.blocks.misuse(address, family) {
            Misuse::Double(owner) => (FreeFault::Double, owner),
            Misuse::Interior(owner) => (FreeFault::Interior, owner),
            Misuse::WrongKind(owner) => (FreeFault::WrongKind, owner),
            Misuse::Unknown => (FreeFault::UnknownAddress, 0),
        };
        if self.failures.noted_frees.insert((site, fault), ()).is_none() {
            let allocated_at = RecordId(allocated_at);
            self.writer.add_note(&Note::FailedFree(FailedFree { site, fault, address, code, allocated_at }));
        }
    }
}
