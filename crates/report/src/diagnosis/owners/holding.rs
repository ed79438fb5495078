//! What holds the blocks of some sites, from the walks' answers.

use super::moment::Moment;
use super::usage::{self, Use};
use crate::diagnosis::thresholds::{CERTAIN_ROUNDS, LEAST_SMALL_ROUNDS, Share};
use crate::named::NamedSite;
use crate::named::answers::{self, Joint};
use gpuleak_recording::notes::{Container, Holder, HolderKind, function_of_local};
use gpuleak_recording::{Amount, Layer};

#[derive(Default)]
pub struct Holding<'a> {
    /// Those that have a fair part of what grew, the largest first.
    pub main: Vec<Joint<'a>>,
    /// Those that share a site with them and are no part of the growth, such as a full cache.
    pub beside: Vec<Joint<'a>>,
    /// The holder of a growing autograd graph, in a PyTorch that does not show what a graph has saved.
    pub graph: Option<&'a str>,
    /// A thorough walk found no Python variable for most of it.
    pub is_unheld: bool,
    /// A walk saw most of it, whether or not it looked everywhere.
    pub was_searched: bool,
    /// What the main holders will have when their containers are full, if all have a bound.
    pub full_bytes: Option<u64>,
}

fn full_bytes(moment: &Moment, sites: &[NamedSite], main: &[Joint]) -> Option<u64> {
    if main.is_empty() || main.iter().flat_map(|joint| &joint.0).any(|holder| holder.bound.is_none()) {
        return None;
    }
    let until = sites.iter().map(|named| named.site.last_allocation_clock).max()?;
    // A site whose entries have all been evicted still has its old answer, and would be counted beside its successors.
    let current = sites.iter().filter(|named| moment.held_at(named, until).blocks > 0);
    let holders = current.filter_map(|named| moment.answer(named.site.id)).flat_map(|answer| &answer.holders);
    let full = |holder: &Holder| {
        let bound = holder.bound.filter(|_| main.iter().any(|joint| joint.main().path == holder.path))?;
        Some(holder.amount.bytes as f64 / bound.entries.max(1) as f64 * bound.most_entries as f64)
    };
    Some(holders.filter_map(full).sum::<f64>() as u64)
}

/// Whether an owner is a variable of a module's call that was under way when a site allocated.
pub fn is_of_a_pass(owner: &str, named: &NamedSite) -> bool {
    let both = function_of_local(owner).zip(named.split_at_model_call());
    both.is_some_and(|(function, [inside, _])| inside.iter().any(|it| it.function.as_deref() == Some(function)))
}

impl<'a> Holding<'a> {
    pub fn of(moment: &Moment<'a>, sites: &[NamedSite]) -> Self {
        let Amount { bytes, blocks } = sites.iter().map(|named| moment.at_most(named)).sum();
        let answers: Vec<_> = sites.iter().filter_map(|named| moment.answer(named.site.id)).collect();
        let seen_blocks = answers.iter().map(|answer| answer.blocks()).fold(0, u64::saturating_add);
        // A walk from before the growth found only the step's own variables.
        if seen_blocks < LEAST_SMALL_ROUNDS.min(blocks - Share::Half.of(blocks)) {
            return Self::default();
        }
        // A walk in mid-call also finds that call's variables, which cannot be what has kept blocks from call to call.
        let spans_calls = sites.iter().any(|named| named.site.gaining_steps >= CERTAIN_ROUNDS);
        let is_passing = |owner: &str| spans_calls && sites.iter().any(|named| is_of_a_pass(owner, named));
        let all =
            Joint::all(answers.iter().flat_map(|answer| &answer.holders).filter(|holder| !is_passing(holder.owner())));
        let gained = all.iter().filter_map(Joint::gained_blocks).fold(0, u64::saturating_add);
        let is_large = |it: &Joint| it.amount().blocks >= LEAST_SMALL_ROUNDS;
        let is_wanted = |it: &Joint| it.main().bound.is_some() || usage::of_holder(it.main()) == Some(Use::ByTheWork);
        // What each step replaces, such as the state that a JAX function returns beside its results, is all new.
        let (oldest, now) = (
            all.iter().map(Joint::first_clock).min().unwrap_or(0),
            answers.iter().map(|it| it.clock).max().unwrap_or(0),
        );
        let has_old = all.iter().any(|it| is_large(it) && it.first_clock() == oldest);
        let is_all_new =
            |it: &Joint| has_old && now.saturating_sub(it.first_clock()) < Share::Tenth.of(now.saturating_sub(oldest));
        let is_steady = |it: &Joint| match it.gained_blocks().filter(|_| gained >= LEAST_SMALL_ROUNDS) {
            Some(own) => own < Share::Tenth.of(gained).max(1),
            None => is_all_new(it) && it.main().kind != HolderKind::Graph,
        };
        let has_unwanted = all.iter().any(|it| is_large(it) && !is_wanted(it) && !is_steady(it));
        let (beside, mut main): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| is_large(it) && (is_steady(it) || has_unwanted && is_wanted(it)));
        let grown_blocks = seen_blocks.saturating_sub(beside.iter().map(Joint::amount).sum::<Amount>().blocks);
        // One container may have its arrays under many paths.
        let of_owner = |owner: &str, all: &[Joint]| {
            all.iter().filter(|it| it.main().owner() == owner).map(Joint::amount).sum::<Amount>().blocks
        };
        let everyone = main.clone();
        // The quarter is rounded up, or the variable that has only the latest of a few blocks would count.
        main.retain(|it| of_owner(it.main().owner(), &everyone) >= grown_blocks.div_ceil(Share::Quarter as u64).max(1));
        let is_pytorch = sites.iter().all(|named| named.site.kind.layer == Layer::PyTorch);
        let graph = moment.run.holders.walk.and_then(|walk| walk.graphs.iter().find(|(path, _)| !is_passing(path)));
        let graph =
            graph.filter(|&&(_, nodes)| is_pytorch && main.is_empty() && nodes >= Share::Quarter.of(seen_blocks));
        // That graph is a guess, and a trial in which the memory went without its release refutes it.
        let graph = graph.filter(|_| moment.purge_that_frees(sites, bytes).is_none());
        let is_unheld = main.is_empty()
            && graph.is_none()
            && answers.iter().all(|answer| answer.is_thorough)
            && sites.iter().all(|named| !named.site.kind.layer.facts().has_hidden_holders);
        let full_bytes = full_bytes(moment, sites, &main);
        Self { main, beside, graph: graph.map(|(path, _)| path.as_str()), is_unheld, was_searched: true, full_bytes }
    }

    pub fn first(&self) -> Option<&'a Holder> {
        self.main.first().map(Joint::main)
    }

    fn holders(&self) -> impl Iterator<Item = &'a Holder> {
        self.main.iter().flat_map(|joint| joint.0.iter().copied())
    }

    pub fn paths(&self) -> Vec<String> {
        self.graph.map_or_else(|| answers::paths(&self.main), |path| vec![path.into()])
    }

    pub fn is_collection(&self) -> bool {
        self.paths().first().is_some_and(|path| path.contains("[*]"))
    }

    pub fn kind(&self) -> HolderKind {
        self.first().map_or(if self.graph.is_some() { HolderKind::Graph } else { HolderKind::Variable }, |it| it.kind)
    }

    pub fn container(&self) -> Container {
        self.first().map(|holder| holder.container).unwrap_or_default()
    }

    /// How many separate models it has.
    pub fn models(&self) -> u64 {
        self.holders().map(|holder| holder.models).max().unwrap_or(0)
    }

    /// Whether `part` counts more than this share of the main holders' bytes.
    pub fn has_over(&self, share: Share, part: impl Fn(&Holder) -> u64) -> bool {
        let sum = |part: &dyn Fn(&Holder) -> u64| self.holders().map(part).fold(0, u64::saturating_add);
        share.is_exceeded(sum(&part), sum(&|holder| holder.amount.bytes))
    }

    pub fn has_graphs(&self) -> bool {
        let in_graph = |holder: &Holder| if holder.kind == HolderKind::Graph { holder.amount.bytes } else { 0 };
        self.graph.is_some() || self.has_over(Share::Tenth, in_graph)
    }
}
