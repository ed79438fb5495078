//! Why a request failed. The causes are tried in the order of their verdicts, and the first that fits wins.

use super::{advice, bytes_at, competes, held_at};
use crate::diagnosis::cutoff::Cutoff;
use crate::diagnosis::{NamedRecording, NamedSite, by_line, card, holders, leaks};
use crate::model::{self, Finding, Verdict};
use crate::words::{count, size};
use gpuleak_recording::notes::OutOfMemory;
use gpuleak_recording::{Amount, Layer, Memory, Role, SiteKind};
use std::collections::HashMap;

/// A tenth of a pool is normally in holes. A share above one in this many is large, of a pool or of a card.
const LARGE_SHARE: u64 = 5;

struct Failure<'a> {
    run: &'a NamedRecording<'a>,
    /// The first stored error. A leak stops growing there, if the program keeps catching them.
    first: &'a OutOfMemory,
    event: &'a OutOfMemory,
    described: &'a model::OutOfMemory,
    request: NamedSite<'a>,
}

/// The findings for an error that the program did not recover from, the cause first.
pub fn explain(
    run: &NamedRecording,
    first: &OutOfMemory,
    event: &OutOfMemory,
    described: &model::OutOfMemory,
) -> Vec<Finding> {
    let Some(request) = run.site(event.site) else { return Vec::new() };
    let failure = Failure { run, first, event, described, request };
    let causes = [
        Failure::too_big,
        Failure::leak,
        Failure::retained,
        Failure::neighbour,
        Failure::pool_reserved,
        Failure::fragmentation,
    ];
    causes.iter().find_map(|cause| cause(&failure)).unwrap_or_else(|| failure.working_set())
}

impl Failure<'_> {
    fn card_bytes(&self) -> Option<u64> {
        self.run.device(self.event.device?)?.total_bytes.filter(|_| self.event.memory == Memory::Device)
    }

    /// How much more would have been needed. Under a cap that is not known, and is taken to be the whole request.
    fn shortfall_bytes(&self) -> u64 {
        let free_bytes =
            self.described.card_free_bytes.filter(|_| self.event.cuda_refused && self.event.memory == Memory::Device);
        self.event.request_bytes.unwrap_or(0).saturating_sub(free_bytes.unwrap_or(0))
    }

    fn at_request(&self, verdict: Verdict, circumstances: &str, advice: String) -> Finding {
        let call = self.run.recording.text(self.request.site.origin.call).unwrap_or("the request".into());
        let asked = self
            .event
            .request_bytes
            .map_or(format!("{call} ran out of memory"), |bytes| format!("asked for {}", size(bytes)));
        let amount = Amount { bytes: self.event.request_bytes.unwrap_or(0), blocks: 1 };
        let finding = self.request.finding(verdict, amount, format!("{asked}{circumstances}"), advice);
        Finding { layer: self.event.layer, memory: self.event.memory, ..finding }
    }

    fn innocent_request(&self, verdict: Verdict) -> Finding {
        self.at_request(verdict, "", "This request is not the cause; it only came last.".into())
    }

    fn too_big(&self) -> Option<Vec<Finding>> {
        let request_bytes = self.event.request_bytes?;
        // A cap cannot be read, but a pool that refuses while all but empty has shown that the request is above it.
        let is_above_cap = !self.event.cuda_refused
            && self.described.in_use_bytes <= request_bytes / 10
            && bytes_at(self.run, self.event, SiteKind::is_cuda_block) < request_bytes;
        let limit = match self.card_bytes() {
            Some(card_bytes) if request_bytes > card_bytes => format!("the whole card has {}", size(card_bytes)),
            _ if is_above_cap => format!(
                "{}'s limit refused it with only {} in use",
                self.event.layer.title(),
                size(self.described.in_use_bytes)
            ),
            _ => return None,
        };
        let advice = "Freeing memory will not help. Check the shapes on this line for unintended broadcasting, or work in pieces.";
        Some(vec![self.at_request(Verdict::OomTooBigRequest, &format!("; {limit}"), advice.into())])
    }

    fn leak(&self) -> Option<Vec<Finding>> {
        let in_use_bytes = self.described.in_use_bytes;
        let enough_bytes = self.shortfall_bytes().min(in_use_bytes / 2).max(in_use_bytes / 10);
        [self.event, self.first].into_iter().find_map(|event| {
            let mut leaks = leaks::find(self.run, &Cutoff::of(self.run, event));
            super::super::mxnet::observe(self.run, &mut leaks);
            leaks.retain(|leak| leak.sites.iter().all(|named| competes(named.site.kind, self.event)));
            let leaking: Vec<_> = leaks.iter().flat_map(|leak| leak.sites.iter().copied()).collect();
            let still_held_bytes = Cutoff::of(self.run, self.event).kept_by(&leaking).bytes;
            let findings = leaks.iter().filter_map(|leak| leak.finding(self.run, Verdict::OomLeak));
            (still_held_bytes >= enough_bytes.max(1))
                .then(|| findings.chain([self.innocent_request(Verdict::OomLeak)]).collect())
        })
    }

    /// What a walk after the error found that only old tracebacks and uncollected cycles hold of a site.
    fn dead(&self, named: &NamedSite, held: Amount) -> Amount {
        let answer = self.run.holders.at(named.site.id).filter(|answer| answer.clock >= self.event.clock);
        let dead: Amount = answer
            .iter()
            .flat_map(|answer| &answer.holders)
            .filter(|holder| holder.is_dead)
            .map(|holder| holder.amount)
            .sum();
        if dead.bytes <= held.bytes { dead } else { held }
    }

    fn retained(&self) -> Option<Vec<Finding>> {
        let dead: Vec<_> = held_at(self.run, self.event)
            .map(|(named, held)| (named, self.dead(&named, held)))
            .filter(|(_, dead)| dead.blocks > 0)
            .collect();
        if dead.iter().map(|part| part.1).sum::<Amount>().bytes
            < self.shortfall_bytes().max(self.described.in_use_bytes / 10).max(1)
        {
            return None;
        }
        let dead_of: HashMap<_, _> = dead.iter().map(|&(named, amount)| (named.site.id, amount)).collect();
        let finding = |line: Vec<NamedSite>| {
            let amount: Amount = line.iter().map(|named| dead_of[&named.site.id]).sum();
            let holding = holders::of(self.run, &line);
            let advice = holders::advice(holding.kind)
                .or(holders::advice(gpuleak_recording::notes::HolderKind::OldTraceback))
                .unwrap_or_default();
            let evidence = format!("{}, {}, no longer in use", count(amount.blocks, "block"), size(amount.bytes));
            Finding { held_by: holding.paths, ..line[0].finding(Verdict::OomRetained, amount, evidence, advice.into()) }
        };
        let mut findings: Vec<_> = by_line(dead.iter().map(|part| part.0)).into_iter().map(finding).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.amount.bytes));
        findings.push(self.innocent_request(Verdict::OomRetained));
        Some(findings)
    }

    fn neighbour(&self) -> Option<Vec<Finding>> {
        let (device, card_bytes) = (self.event.device.filter(|_| self.event.cuda_refused)?, self.card_bytes()?);
        let sample = card::sample(self.run, device);
        let overhead_bytes = sample
            .overheads
            .iter()
            .fold(sample.driver_cache_bytes, |sum, &(_, bytes)| sum.saturating_add_signed(bytes));
        let own_bytes = bytes_at(self.run, self.event, SiteKind::is_cuda_block).saturating_add(overhead_bytes);
        let usage = self.event.usage.as_ref();
        let others_bytes = match usage {
            Some(usage) => card::others_bytes(usage, own_bytes),
            None => card_bytes.saturating_sub(self.event.card_free_bytes?).saturating_sub(own_bytes),
        };
        if others_bytes < self.shortfall_bytes().max(card_bytes / LARGE_SHARE) {
            return None;
        }
        let who = match usage
            .filter(|usage| usage.own_bytes.is_some() || own_bytes == 0)
            .filter(|usage| !usage.others.is_empty())
        {
            Some(usage) => {
                let unnamed = Some(card::unnamed_bytes(usage)).filter(|&bytes| bytes > 0);
                let unnamed = unnamed.map(|bytes| format!("{} that cannot be named from here", size(bytes)));
                let named = usage.others.iter().take(3).map(advice::neighbour);
                format!(": {}", named.chain(unnamed).collect::<Vec<_>>().join(", "))
            }
            None => " (an estimate; they cannot be named from here)".into(),
        };
        let circumstances =
            format!("; other processes hold {} of the card's {}{who}", size(others_bytes), size(card_bytes));
        let advice = "It would fit on a free card. Stop them, or pick another GPU with CUDA_VISIBLE_DEVICES.";
        Some(vec![self.at_request(Verdict::OomNeighbour, &circumstances, advice.into())])
    }

    fn pool_reserved(&self) -> Option<Vec<Finding>> {
        let card_bytes = self.card_bytes().filter(|_| self.event.cuda_refused)?;
        let pools = held_at(self.run, self.event)
            .filter_map(|(named, _)| named.site.kind.pool)
            .filter(|&pool| pool != self.event.layer);
        let sizes = |pool: Layer| {
            let reserved_bytes = bytes_at(self.run, self.event, |kind| kind.pool == Some(pool) && !kind.captured);
            let used_bytes = bytes_at(self.run, self.event, |kind| kind.layer == pool && kind.role == Role::Block);
            (reserved_bytes.saturating_sub(used_bytes), reserved_bytes, pool)
        };
        let (unused_bytes, reserved_bytes, pool) =
            pools.collect::<std::collections::BTreeSet<_>>().into_iter().map(sizes).max()?;
        (unused_bytes >= self.shortfall_bytes().max(reserved_bytes / 2).max(card_bytes / LARGE_SHARE)).then(|| {
            let circumstances = format!(
                "; {}'s pool holds {}, of which {} is unused",
                pool.title(),
                size(reserved_bytes),
                size(unused_bytes)
            );
            vec![self.at_request(Verdict::OomPoolReserved, &circumstances, pool.facts().against_hoarding.into())]
        })
    }

    fn fragmentation(&self) -> Option<Vec<Finding>> {
        let (holes, request_bytes) = (self.event.holes.as_ref()?, self.event.request_bytes?);
        let pool_bytes = bytes_at(self.run, self.event, |kind| kind.pool == Some(self.event.layer));
        if holes.free_bytes < request_bytes.max(pool_bytes / LARGE_SHARE) || holes.largest_bytes >= request_bytes {
            return None;
        }
        let circumstances = format!(
            "; {} is free in the pool, but its largest hole is {}",
            size(holes.free_bytes),
            size(holes.largest_bytes)
        );
        let request = self.at_request(
            Verdict::OomFragmentation,
            &circumstances,
            self.event.layer.facts().against_fragmentation.into(),
        );
        let evidence = |bytes| format!("keeps {} of holes from being returned", size(bytes));
        let advice = "These long-lived arrays lie scattered in large segments. Allocate them first, or all at once.";
        Some(
            [request]
                .into_iter()
                .chain(self.at_lines(Verdict::OomFragmentation, &self.described.pinned_by, evidence, advice))
                .collect(),
        )
    }

    fn working_set(&self) -> Vec<Finding> {
        let circumstances = format!(" with {} in use", size(self.described.in_use_bytes));
        let advice =
            advice::working_set(self.described, self.request.purpose, self.shortfall_bytes(), !self.event.cuda_refused);
        let request = self.at_request(Verdict::OomWorkingSet, &circumstances, advice);
        let fillers = self.at_lines(
            Verdict::OomWorkingSet,
            &self.described.holdings,
            |bytes| format!("held {}", size(bytes)),
            "",
        );
        [request].into_iter().chain(fillers).collect()
    }

    /// A finding for each of the first few `lines`.
    fn at_lines(
        &self,
        verdict: Verdict,
        lines: &[model::Holding],
        evidence: impl Fn(u64) -> String,
        advice: &str,
    ) -> Vec<Finding> {
        const LINES: usize = 3;
        let finding = |line: &model::Holding| {
            let there = || {
                held_at(self.run, self.event)
                    .filter(|(named, _)| named.site.kind.is_in_use() && named.located.place == line.place)
            };
            let (largest, _) = there().max_by_key(|(_, amount)| amount.bytes)?;
            let finding =
                largest.finding(verdict, there().map(|part| part.1).sum(), evidence(line.bytes), advice.into());
            Some(Finding { held_by: line.held_by.clone(), ..finding })
        };
        lines.iter().take(LINES).filter_map(finding).collect()
    }
}
