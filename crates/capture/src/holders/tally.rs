//! Matching the arrays that one walk finds to blocks and sites.

use super::heap::Seen;
use super::module_names::ModuleNames;
use super::owners::{self, Owner};
use super::paths::Route;
use crate::recorder::{Recorder, UsedBlock, sample_of};
use crate::sys::sealed;
use foldhash::{HashMap, HashSet};
use gpuleak_recording::notes::{Bound, Container, Holder, HolderKind, Holders, ModuleName, SiteHolders};
use gpuleak_recording::{Amount, Layer, RecordId, Role, Shape, SiteKind};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

/// A site is worth a trial if it has this many blocks and, if the program has steps, gained some in as many steps.
const GROWN_BLOCKS: u64 = 3;
const SAMPLED_OF_A_HOLDER: usize = 64;
/// This many blocks of one site without a holder are worth a longer search.
const MANY_BLOCKS: u64 = 16;

/// How a tensor lies in its block.
#[derive(Clone, Copy)]
pub struct Extent {
    pub bytes: u64,
    /// Its elements take one or two bytes.
    pub is_narrow: bool,
}

struct Claim {
    route: Route,
    /// The joint extent of all the holder's arrays in the block.
    extent: Option<Extent>,
}

/// A live block with all that a walk needs of the recorder, which a copy does not have.
pub struct Block {
    used: UsedBlock,
    kind: Option<SiteKind>,
    /// A Python object could be holding it. Numba has no pool, so its arrays are plain CUDA blocks.
    is_pythons: bool,
    site_blocks: u64,
    /// The size of its site's largest array whose shape is known.
    noted_bytes: u64,
    pub has_grown: bool,
    /// Its free is counted in a copy, and needs no driver.
    pub can_be_tried: bool,
    /// The address of the session that it is a weight of.
    session: Option<usize>,
}

/// What one walk hands to the recorder.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub holders: Holders,
    pub shapes: Vec<(RecordId, u64, Shape)>,
    pub module_names: Vec<(usize, ModuleName)>,
    pub models: Vec<(usize, usize)>,
}

/// The state of one walk.
pub struct Tally<'a> {
    /// By address.
    blocks: &'a [Block],
    claims: Vec<Option<Claim>>,
    /// The positions of each session's blocks.
    sessions: HashMap<usize, Vec<usize>>,
    /// The positions of the blocks that a trial has freed.
    gone: HashSet<usize>,
    clock: u64,
    backward_passes: &'a AtomicU32,
    owners: HashMap<owners::Key, Owner>,
    shapes: HashMap<RecordId, (u64, Shape)>,
    /// The largest array of each path at each site from before attaching.
    older_shapes: HashMap<(u32, Rc<str>), (u64, Shape)>,
    /// The number of nodes of each holder's autograd graphs.
    pub graphs: HashMap<Rc<str>, u64>,
    pub modules: ModuleNames,
    pub is_thorough: bool,
    pub has_optimizer: bool,
    pub unoptimized_bytes: u64,
    pub is_training: Option<bool>,
}

/// When any of these blocks was last used. None if none was seen in use, or if one can be used unseen.
pub fn last_use_of<'a>(blocks: impl Iterator<Item = &'a UsedBlock>) -> Option<u64> {
    let mut uses = blocks.map(|block| (!block.has_escaped).then(|| block.touch.map(|touch| touch.clock())));
    uses.try_fold(None, |last, own| Some(last.max(own?)))?
}

impl<'a> Tally<'a> {
    /// Lists the live blocks, and notes their uses.
    pub fn blocks_of(recorder: &Recorder) -> Vec<Block> {
        let (blocks, writer) = (recorder.used_blocks(), &recorder.writer);
        recorder.note_uses(blocks.clone());
        let (steps, mut noted) = (writer.steps(), HashMap::default());
        let describe = |used: UsedBlock| {
            let (site, kind) = (RecordId(used.charge.site), recorder.kind_of(used.charge));
            let site_blocks = kind.map_or(0, |_| writer.live(site).blocks);
            let is_after_steps = || writer.first_allocation_clock(site) > steps.began || steps.count == 0;
            let is_older = kind.is_some_and(|kind| kind.is_older);
            let session = kind
                .and_then(|kind| kind.layer.facts().session.as_ref())
                .and_then(|_| recorder.session_of(used.address));
            Block {
                is_pythons: kind
                    .is_some_and(|it| (it.is_array() || is_older || writer.is_python_site(site)) && !it.workspace),
                site_blocks,
                noted_bytes: *noted.entry(site).or_insert_with(|| recorder.largest_noted_bytes(site)),
                has_grown: site_blocks >= GROWN_BLOCKS
                    && !is_older
                    && (writer.gaining_steps(site) >= GROWN_BLOCKS || is_after_steps()),
                // A session that is released calls the driver and waits for its threads, and a copy has neither.
                can_be_tried: session.is_none()
                    && kind.is_some_and(|it| it.layer.facts().has_trials && it.role == Role::Block),
                session,
                used,
                kind,
            }
        };
        blocks.into_iter().map(describe).collect()
    }

    pub fn new(blocks: &'a [Block], recorder: &'a Recorder) -> Self {
        Self::at(blocks, recorder.writer.clock(), &recorder.backward_passes)
    }

    fn at(blocks: &'a [Block], clock: u64, backward_passes: &'a AtomicU32) -> Self {
        let mut sessions = HashMap::<_, Vec<_>>::default();
        for (position, session) in blocks.iter().enumerate().filter_map(|(at, block)| Some((at, block.session?))) {
            sessions.entry(session).or_default().push(position);
        }
        Self {
            blocks,
            sessions,
            claims: blocks.iter().map(|_| None).collect(),
            gone: HashSet::default(),
            clock,
            backward_passes,
            owners: HashMap::default(),
            shapes: HashMap::default(),
            older_shapes: HashMap::default(),
            graphs: HashMap::default(),
            modules: ModuleNames::default(),
            is_thorough: false,
            has_optimizer: false,
            unoptimized_bytes: 0,
            is_training: None,
        }
    }

    /// An empty tally for another walk, after the blocks at these positions have been freed.
    pub fn without(&self, gone: &[usize]) -> Self {
        Self { gone: gone.iter().copied().collect(), ..Self::at(self.blocks, self.clock, self.backward_passes) }
    }

    /// Whether another thread may be running a backward pass. No other thread runs in a copy.
    pub fn is_in_backward_pass(&self) -> bool {
        self.backward_passes.load(SeqCst) > 0 && !sealed::is_copy()
    }

    /// The position of the block that `address` lies in.
    pub fn block_at(&self, address: u64) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.used.address <= address).checked_sub(1)?;
        let Block { used, kind, .. } = &self.blocks[index];
        let bytes = if (*kind)?.layer.facts().has_addresses { used.charge.bytes } else { 1 };
        (address - used.address < bytes && !self.gone.contains(&index)).then_some(index)
    }

    /// The positions of the blocks that `object` holds, if it is a session.
    pub fn blocks_of_session(&self, object: Seen) -> Vec<usize> {
        self.sessions.get(&object.address()).cloned().unwrap_or_default()
    }

    /// Whether a block starts at `address`.
    pub fn has_block_at(&self, address: u64) -> bool {
        self.blocks.binary_search_by_key(&address, |block| block.used.address).is_ok()
    }

    pub fn positions(&self, is_wanted: impl Fn(&Block) -> bool) -> impl Iterator<Item = usize> {
        (0..self.blocks.len()).filter(move |&block| is_wanted(&self.blocks[block]))
    }

    pub fn used(&self, block: usize) -> &UsedBlock {
        &self.blocks[block].used
    }

    pub fn amount_of<'b>(&self, blocks: impl IntoIterator<Item = &'b usize>) -> Amount {
        blocks.into_iter().map(|&block| Amount { bytes: self.used(block).charge.bytes, blocks: 1 }).sum()
    }

    pub fn has_older_blocks(&self) -> bool {
        self.blocks.iter().any(|block| block.kind.is_some_and(|kind| kind.is_older))
    }

    pub fn has_grown_blocks(&self) -> bool {
        self.blocks.iter().any(|block| block.has_grown && block.is_pythons)
    }

    pub fn add_owners(&mut self, owners: HashMap<owners::Key, Owner>) {
        owners.into_iter().for_each(|(key, owner)| _ = self.owners.entry(key).or_insert(owner));
    }

    pub fn owner_of(&self, block: usize) -> Option<&Owner> {
        self.owners.get(&owners::key_of(&self.claims[block].as_ref()?.route))
    }

    /// Whether a variable holds a block, and not garbage, a framework's cache or nothing that a walk can see.
    pub fn has_live_holder(&self, block: usize) -> bool {
        !self.is_garbage(block)
            && self.claims[block].as_ref().is_some_and(|it| it.route.container != Container::JitCache)
    }

    pub fn is_garbage(&self, block: usize) -> bool {
        self.claims[block].as_ref().is_some_and(|claim| claim.route.kind == HolderKind::Cycle)
    }

    /// Whether a block's site holds little else.
    pub fn is_alone(&self, block: usize) -> bool {
        self.blocks[block].site_blocks <= 2
    }

    /// Asks for the shape of an array, if its block is its site's largest so far or, from before attaching, its holder's.
    /// `shape` is told whether the array is from before attaching.
    pub fn note_shape(&mut self, block: usize, shape: impl FnOnce(bool) -> Option<Shape>) {
        let Block { used, noted_bytes, kind, .. } = &self.blocks[block];
        let (site, bytes) = (RecordId(used.charge.site), used.charge.bytes);
        let older = self.claims[block].as_ref().filter(|_| kind.is_some_and(|kind| kind.is_older));
        let older = older.map(|claim| (site.0, claim.route.text.clone()));
        let largest_bytes = match &older {
            Some(key) => self.older_shapes.get(key).map_or(0, |&(bytes, _)| bytes),
            None => self.shapes.get(&site).map_or(*noted_bytes, |&(bytes, _)| bytes),
        };
        // A small view says nothing of its block.
        let is_whole = |shape: &Shape| shape.bytes().is_none_or(|own| own.max(512).saturating_mul(2) > bytes);
        if bytes > largest_bytes
            && let Some(shape) = shape(older.is_some()).filter(is_whole)
        {
            match older {
                Some(key) => self.older_shapes.insert(key, (bytes, shape)),
                None => self.shapes.insert(site, (bytes, shape)),
            };
        }
    }

    /// Whether a framework has arrays on a device.
    pub fn has_arrays(&self, layer: Layer, device: u8) -> bool {
        self.blocks.iter().filter_map(|block| block.kind).any(|kind| kind.layer == layer && kind.device == Some(device))
    }

    /// Gives a block to the first route that reaches it, which is the shortest.
    pub fn claim(&mut self, block: usize, route: &Route, extent: Option<Extent>) {
        match &mut self.claims[block] {
            Some(first) if first.route.text == route.text => {
                let both = first.extent.zip(extent);
                first.extent = both.map(|(one, other)| Extent { bytes: one.bytes.saturating_add(other.bytes), ..one });
            }
            Some(first) => first.route.is_shared = true,
            unclaimed => *unclaimed = Some(Claim { route: route.clone(), extent }),
        }
    }

    /// Whether much is unaccounted for, at one site or at any, that a Python object could be holding.
    pub fn misses_much(&self, only_site: Option<RecordId>) -> bool {
        let mut sites = HashMap::<u32, (Amount, Amount)>::default();
        let is_wanted =
            |block: &Block| block.is_pythons && only_site.is_none_or(|site| site.0 == block.used.charge.site);
        for (block, claim) in self.positions(is_wanted).map(|block| (self.used(block), &self.claims[block])) {
            let (all, missed) = sites.entry(block.charge.site).or_default();
            let amount = Amount { bytes: block.charge.bytes, blocks: 1 };
            (*all, *missed) = (*all + amount, if claim.is_none() { *missed + amount } else { *missed });
        }
        let (all, missed): (Amount, Amount) =
            (sites.values().map(|it| it.0).sum(), sites.values().map(|it| it.1).sum());
        let is_pile =
            |&(all, missed): &(Amount, Amount)| missed.blocks >= MANY_BLOCKS && missed.blocks > all.blocks / 2;
        // Older PyTorch hides what a graph has saved. A few missed blocks prove nothing, as any graph has a few nodes.
        let is_in_graphs = missed.blocks >= MANY_BLOCKS && self.graphs.values().any(|&nodes| nodes >= missed.blocks);
        let is_much = is_pile(&(all, missed)) || only_site.is_none() && missed.bytes > all.bytes / 3;
        !is_in_graphs && (is_much || sites.values().any(is_pile))
    }

    /// Every site's holders, in no order.
    pub fn finish(&self) -> Found {
        let (clock, is_thorough) = (self.clock, self.is_thorough);
        let mut sites = HashMap::<u32, SiteHolders>::default();
        let mut groups = HashMap::<(u32, owners::Key, HolderKind), Vec<_>>::default();
        for (Block { used: block, kind, .. }, claim) in self.blocks.iter().zip(&self.claims) {
            let site = RecordId(block.charge.site);
            let answer =
                sites.entry(site.0).or_insert_with(|| SiteHolders { site, clock, is_thorough, ..Default::default() });
            answer.older_bytes += if kind.is_some_and(|kind| kind.is_older) { block.charge.bytes } else { 0 };
            match claim {
                Some(claim @ Claim { route, .. }) => {
                    groups.entry((site.0, owners::key_of(route), route.kind)).or_default().push((block, claim));
                }
                None => answer.unreached_blocks += 1,
            }
        }
        let mut holders_of_several = HashMap::<u32, u32>::default();
        for ((site, ..), claims) in &groups {
            *holders_of_several.entry(*site).or_default() += u32::from(claims.len() as u64 >= GROWN_BLOCKS);
        }
        for ((site, key, _), claims) in groups {
            let holder = holder_of(&claims, self.owners.get(&key), holders_of_several[&site] > 1);
            let largest = self.older_shapes.get(&(site, key.0)).cloned();
            sites.entry(site).or_default().holders.push(Holder { largest, ..holder });
        }
        let holders = Holders {
            sites: sites.into_values().filter(|answer| answer.site.is_some()).collect(),
            graphs: self.graphs.iter().map(|(path, &nodes)| (path.to_string(), nodes)).collect(),
            has_optimizer: self.has_optimizer,
            unoptimized_bytes: self.unoptimized_bytes,
            is_training: self.is_training,
            supports_sdpa: self.modules.supports_sdpa,
            ..Holders::default()
        };
        Found {
            holders,
            shapes: self.shapes.iter().map(|(&site, (bytes, shape))| (site, *bytes, shape.clone())).collect(),
            module_names: self.modules.names.clone().into_iter().collect(),
            models: self.modules.models.clone().into_iter().collect(),
        }
    }
}

/// The sum of the containers' bounds. None if there are very many with little in each: then the containers pile up.
fn joint_bound(claims: &[(&UsedBlock, &Claim)]) -> Option<Bound> {
    let bounds: HashMap<_, _> = claims.iter().map(|(_, claim)| claim.route.bound).collect::<Option<_>>()?;
    let sum = |part: fn(&Bound) -> u64| bounds.values().map(part).fold(0, u64::saturating_add);
    let joint = Bound { entries: sum(|it| it.entries), most_entries: sum(|it| it.most_entries) };
    (joint.entries >= (bounds.len() * bounds.len()) as u64).then_some(joint)
}

fn holder_of(claims: &[(&UsedBlock, &Claim)], owner: Option<&Owner>, is_sampled: bool) -> Holder {
    let route = &claims[0].1.route;
    let sum = |part: fn(&UsedBlock, &Claim) -> u64| claims.iter().map(|(block, claim)| part(block, claim)).sum();
    let mut sampled: Vec<_> = claims.iter().filter(|_| is_sampled).map(|&(&block, _)| block).collect();
    sampled.sort_unstable_by_key(|block| block.birth);
    let models = claims.iter().filter_map(|(_, claim)| claim.route.model.filter(|_| !claim.route.is_in_graph));
    let owner_text = owner.map(|it| &*it.handle.text).filter(|&text| text != route.text.trim_end_matches("[*]"));
    Holder {
        path: route.text.to_string(),
        owner: owner_text.unwrap_or_default().into(),
        package: owner.and_then(|owner| owner.package.as_deref()).map(Into::into),
        threads: owner.map_or(0, |owner| owner.threads),
        blocks: sample_of(&sampled, SAMPLED_OF_A_HOLDER),
        amount: Amount { bytes: sum(|block, _| block.charge.bytes), blocks: claims.len() as u64 },
        kind: route.kind,
        container: route.container,
        is_dead: route.is_dead,
        is_shared: claims.iter().any(|(_, claim)| claim.route.is_shared),
        bound: joint_bound(claims),
        models: models.collect::<HashSet<_>>().len() as u64,
        gained_blocks: None,
        largest: None,
        // A pool rounds sizes up, but never to twice the size, except for the very smallest.
        hidden_bytes: sum(|block, claim| {
            let is_small_part = |extent: &Extent| extent.bytes.max(512) * 2 <= block.charge.bytes;
            claim.extent.filter(is_small_part).map_or(0, |extent| block.charge.bytes - extent.bytes)
        }),
        narrow_bytes: sum(|block, claim| claim.extent.filter(|it| it.is_narrow).map_or(0, |_| block.charge.bytes)),
        first_clock: claims.iter().map(|(block, _)| block.birth).min().unwrap_or(0),
        last_use_clock: last_use_of(claims.iter().map(|&(block, _)| block)),
        copied_bytes: sum(|block, _| block.touch.filter(|it| it.was_copied()).map_or(0, |_| block.charge.bytes)),
    }
}
