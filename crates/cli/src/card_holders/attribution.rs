//! Deciding whose each piece of memory is, and whether its holder is stuck.

use super::allocations::{Archive, on_card};
use super::cards::Card;
use super::explanation;
use super::model::{Holder, Kind};
use super::processes::{Process, Processes};
use std::collections::BTreeSet;

/// Name prefixes of NVIDIA's daemons, which fork, lose their parent and keep the cards open, all by design.
const DRIVER_DAEMONS: [&str; 3] = ["nvidia-", "nv-", "nvsm"];

/// Processes that share one hold on the cards. The memory is freed only when all of them have ended.
struct Family<'a> {
    /// The first is the one that the others were forked from, or are siblings of.
    members: Vec<&'a Process>,
    is_orphaned: bool,
    /// For orphans: the id under which NVML lists their memory.
    dead_parent: Option<u32>,
}

pub struct Attribution<'a> {
    /// Whether NVML's process ids are those of this pid namespace.
    pub are_ids_local: bool,
    cards: &'a [Card],
    processes: &'a Processes,
    archive: Archive,
    families: Vec<Family<'a>>,
}

impl<'a> Attribution<'a> {
    pub fn new(cards: &'a [Card], processes: &'a Processes, archive: Archive, is_on_host: bool) -> Self {
        let listed_here = |card: &Card| processes.all().any(|one| card.lists(one.pid) && one.has_open(card.minor));
        let are_ids_local = is_on_host || cards.iter().any(listed_here);
        let mut attribution = Self { are_ids_local, cards, processes, archive, families: Vec::new() };
        attribution.find_families();
        attribution.find_dead_parents();
        attribution
    }

    fn is_listed(&self, process: &Process) -> bool {
        self.are_ids_local && self.cards.iter().any(|card| card.lists(process.pid))
    }

    /// Whether the process has the cards open only because it was forked from a CUDA program.
    fn is_heir(&self, process: &Process) -> bool {
        self.processes.is_plain_fork(process)
            && process.open.as_ref().is_some_and(|open| open.has_cuda)
            && !self.is_listed(process)
            && !DRIVER_DAEMONS.iter().any(|prefix| process.name.starts_with(prefix))
    }

    /// The live process that it was forked from. An orphan's parent is another program, which adopted it.
    fn forked_from(&self, process: &Process) -> Option<&'a Process> {
        self.processes.get(process.parent).filter(|parent| process.is_copy_of(parent))
    }

    fn find_families(&mut self) {
        let benefactor = |process: &Process| {
            self.forked_from(process).filter(|parent| self.is_heir(process) && parent.has_open(None))
        };
        let is_holder = |one: &&Process| one.has_open(None) || (one.open.is_none() && self.is_listed(one));
        let mut families: Vec<Family> = Vec::new();
        for process in self.processes.all().filter(is_holder) {
            // Bounded, since ids that are reused during the scan could form a loop.
            let ancestors = std::iter::successors(Some(process), |one| benefactor(one)).take(1000);
            let head = ancestors.last().unwrap_or(process);
            let is_orphaned = self.is_heir(head) && self.forked_from(head).is_none();
            let is_its_own = |family: &Family| {
                let first = family.members[0];
                let is_sibling = is_orphaned && family.is_orphaned && first.is_copy_of(head);
                first.pid == head.pid || (is_sibling && first.group == head.group)
            };
            let index = families.iter().position(is_its_own).unwrap_or_else(|| {
                families.push(Family { members: vec![head], is_orphaned, dead_parent: None });
                families.len() - 1
            });
            if families[index].members[0].pid != process.pid {
                families[index].members.push(process);
            }
        }
        self.families = families;
    }

    fn find_dead_parents(&mut self) {
        let listed = self.cards.iter().flat_map(Card::listings).map(|(pid, _)| pid);
        let is_dead = |&pid: &u32| pid != 0 && !self.processes.is_using_a_card(pid) && !self.processes.is_hidden(pid);
        let dead: BTreeSet<u32> = listed.filter(is_dead).collect();
        for family in self.families.iter_mut().filter(|family| family.is_orphaned) {
            let head = family.members[0];
            let signs = |pid| u8::from(head.was_led_by(pid)) + u8::from(self.archive.find(pid, head).is_some());
            let most = dead.iter().map(|&pid| signs(pid)).max().filter(|&most| most > 0);
            // The ranks of one job have the same command, so several dead pids may match equally. Then choose none.
            let mut fitting = dead.iter().copied().filter(|&pid| Some(signs(pid)) == most);
            family.dead_parent = fitting.next().filter(|_| fitting.next().is_none());
        }
        let claimed: BTreeSet<u32> = self.families.iter().filter_map(|family| family.dead_parent).collect();
        self.are_ids_local |= !claimed.is_empty();

        // If exactly one dead process and one family of orphans remain unmatched, they belong together.
        let unclaimed: Vec<u32> = dead.difference(&claimed).copied().collect();
        let mut left = self.families.iter_mut().filter(|family| family.is_orphaned && family.dead_parent.is_none());
        if let (&[pid], Some(family), None) = (&unclaimed[..], left.next(), left.next())
            && self.are_ids_local
            && !self.processes.all().any(|process| process.open.is_none() && process.was_led_by(pid))
        {
            family.dead_parent = Some(pid);
        }
    }

    /// Stuck holders first, then the largest.
    pub fn holders_of(&self, card: &Card) -> Vec<Holder> {
        let mut holders = Vec::new();
        let mut others: Vec<_> = self.families.iter().collect();
        others.retain(|family| {
            family.members.iter().any(|one| one.has_open(card.minor) || (one.open.is_none() && card.lists(one.pid)))
        });
        for (pid, bytes) in card.listings() {
            let owns =
                |family: &mut &Family| self.are_ids_local && family.dead_parent.unwrap_or(family.members[0].pid) == pid;
            let owners: Vec<_> = others.extract_if(.., owns).collect();
            let members: Vec<_> = owners.iter().flat_map(|family| family.members.iter().copied()).collect();
            let holder = match owners.first() {
                Some(family) => self.holder(card, kind_of(family), &members, Some(pid)),
                None => self.unseen(pid),
            };
            holders.push(Holder { bytes, ..holder });
        }
        let has_unowned_memory = card.blind_spot().is_some() || holders.iter().any(|one| one.kind == Kind::Unseen);
        for family in others {
            let may_own_it = has_unowned_memory && family.dead_parent.is_none() && !self.is_listed(family.members[0]);
            let kind = if may_own_it { kind_of(family) } else { Kind::Open };
            holders.push(self.holder(card, kind, &family.members, None));
        }
        holders.sort_by_key(|holder| (holder.kind, std::cmp::Reverse(holder.bytes)));
        holders
    }

    fn holder(&self, card: &Card, kind: Kind, members: &[&Process], listed_pid: Option<u32>) -> Holder {
        let head = members[0];
        let pids: Vec<u32> = members.iter().map(|member| member.pid).collect();
        let is_stuck = matches!(kind, Kind::Orphan | Kind::Zombie | Kind::Stopped);
        let sudo = if members.iter().any(|member| member.needs_root_to_kill()) { "sudo " } else { "" };
        let recorded_pid = listed_pid.unwrap_or(if kind == Kind::Orphan { head.group } else { head.pid });
        let recording = match kind {
            Kind::Running => crate::running::mapped_by(head.pid),
            _ => is_stuck.then(|| self.archive.find(recorded_pid, head)).flatten(),
        };
        let found = recording.as_ref().and_then(|path| on_card(path, card.uuid.as_deref()));
        Holder {
            kind,
            listed_pid,
            bytes: None,
            user: head.user(),
            command: Some(if head.command.is_empty() { vec![head.name.clone()] } else { head.command.clone() }),
            explanation: explanation::of_holder(kind, members, listed_pid),
            free_with: is_stuck.then(|| format!("{sudo}kill -KILL {}", explanation::spaced(&pids))),
            recording: recording.filter(|_| found.is_some()).map(|path| path.to_string_lossy().into_owned()),
            by_purpose: found.as_ref().map(|it| it.0.clone()).unwrap_or_default(),
            lines: found.map(|it| it.1).unwrap_or_default(),
            pids,
        }
    }

    fn unseen(&self, listed_pid: u32) -> Holder {
        Holder {
            kind: Kind::Unseen,
            pids: Vec::new(),
            listed_pid: Some(listed_pid),
            bytes: None,
            user: None,
            command: None,
            explanation: explanation::of_unseen(listed_pid, self.processes, self.are_ids_local),
            free_with: None,
            recording: None,
            by_purpose: Vec::new(),
            lines: Vec::new(),
        }
    }
}

fn kind_of(family: &Family) -> Kind {
    match family.members[0].state {
        _ if family.is_orphaned => Kind::Orphan,
        'Z' => Kind::Zombie,
        // A stop by a debugger or tracer, 't', is deliberate, so only 'T' counts as stuck.
        'T' => Kind::Stopped,
        _ => Kind::Running,
    }
}
