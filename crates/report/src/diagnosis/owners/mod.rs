//! The table of owners that have grown. An *owner* is what the user can act on: a variable or container, a library's
//! cache, garbage or, where no walk found a holder, a line. Each row has three facts, and no verdict.

pub mod growth;
mod holding;
mod loops;
mod moment;
mod size;
mod trend;
mod usage;

pub use holding::Holding;
pub use moment::{Moment, summed_history};
pub use size::{Size, has_one_size};
pub use trend::Trend;
pub use usage::Use;

use super::thresholds::Share;
use crate::grouped;
use crate::model::{CodeOrigin, Place};
use crate::named::NamedSite;
use foldhash::HashSet;
use gpuleak_recording::notes::{Container, Trial, function_of_local};
use gpuleak_recording::{Amount, RecordId, SiteKind};
use holding::is_of_a_pass;
use moment::frees_most;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    /// With whether it leads to models, which one container may have beside other things.
    Path(&'a str, bool),
    Line(&'a Place),
}

pub struct Owner<'a> {
    pub key: Key<'a>,
    pub sites: Vec<NamedSite<'a>>,
    pub holding: Holding<'a>,
    pub size: Size,
    pub trend: Trend,
    pub usage: Use,
    /// The run went on well after it last grew.
    pub is_over: bool,
}

impl<'a> Owner<'a> {
    /// None if the sites together have not grown, or only as memory from before attaching went.
    pub fn of(moment: &Moment<'a>, key: Key<'a>, sites: Vec<NamedSite<'a>>) -> Option<Self> {
        let mut size =
            Size::of(moment, &sites).filter(|size| !size.replaces_older_memory(moment, sites[0].site.kind))?;
        let holding = Holding::of(moment, &sites);
        let trend = trend::of(moment, &sites, &mut size, &holding);
        let is_over =
            size.growth.has_ended_by(moment.clock, size.rounds) || trend::has_most_launches_after(moment, &sites);
        let own_sample = holding.first().filter(|_| !holding.beside.is_empty()).map_or(&[][..], |it| &it.blocks);
        let usage = usage::of(moment, &sites, &size, own_sample, is_over);
        Some(Self { key, sites, holding, size, trend, usage, is_over })
    }

    pub fn kind(&self) -> SiteKind {
        self.sites[0].site.kind
    }

    /// What it keeps, less what other holders have at its sites.
    pub fn amount(&self) -> Amount {
        let rest = self.size.amount().less(self.holding.beside.iter().map(|joint| joint.amount()).sum());
        if rest.bytes == 0 || rest.blocks == 0 { self.size.amount() } else { rest }
    }

    /// The installed package whose own state this is.
    pub fn package(&self) -> Option<&'a str> {
        let package = self.holding.first()?.package.as_deref()?;
        let own = self.sites.iter().flat_map(|named| &named.located.stack).filter(|it| it.origin == CodeOrigin::User);
        let is_own = own.filter_map(|frame| frame.path.as_ref()).any(|path| path.iter().any(|part| part == package));
        (!is_own).then_some(package)
    }

    /// The library's function that gathered this in a variable of its own, within one call, whether or not it has returned.
    pub fn gathering_call(&self, moment: &Moment) -> Option<String> {
        let formerly = |named: &NamedSite| {
            let (owner, blocks) = moment.answer(named.site.id)?.former_local.as_ref()?;
            function_of_local(owner).filter(|_| *blocks >= Share::Quarter.of(moment.at_most(named).blocks).max(2))
        };
        let largest = self.sites.iter().max_by_key(|named| moment.at_most(named).bytes)?;
        let function =
            self.holding.first().and_then(|it| function_of_local(it.owner())).or_else(|| formerly(largest))?;
        let mut frames = largest.located.stack.iter().filter(|frame| frame.function.as_deref() == Some(function));
        let is_librarys = frames.clone().next().is_some() && frames.all(|frame| frame.origin != CodeOrigin::User);
        is_librarys.then(|| function.into())
    }

    /// Whether a variable of a module's call that is still under way holds this.
    pub fn is_in_a_running_pass(&self) -> bool {
        self.holding.first().is_some_and(|holder| self.sites.iter().any(|named| is_of_a_pass(holder.owner(), named)))
    }

    pub fn has_work_afterwards(&self, moment: &Moment) -> bool {
        trend::has_most_launches_after(moment, &self.sites)
    }

    /// For memory in which no walk found a holder: the other owner whose release in a trial took most of it along.
    pub fn freeing_release(&self, moment: &Moment<'a>) -> Option<&'a str> {
        let frees_it = |it: &&Trial| it.released.len() == 1 && frees_most(it, &self.sites, self.amount().bytes);
        Some(&moment.trials.iter().filter(|_| self.holding.paths().is_empty()).find(frees_it)?.released[0])
    }

    /// The trial of a purge that gave back most of this.
    pub fn freeing_purge(&self, moment: &Moment<'a>) -> Option<&'a Trial> {
        moment.purge_that_frees(&self.sites, self.amount().bytes)
    }
}

fn key_of<'a>(moment: &Moment<'a>, named: &NamedSite<'a>) -> Key<'a> {
    let holder = Holding::of(moment, &[*named]).first();
    holder.map_or(Key::Line(&named.located.place), |it| Key::Path(it.owner(), it.container == Container::Model))
}

/// One line may have many stacks that are nothing to each other. So each is a row, and those too small for that are one.
fn of_line<'a>(moment: &Moment<'a>, key: Key<'a>, sites: Vec<NamedSite<'a>>) -> Vec<Owner<'a>> {
    let (mut rows, mut rest) = (Vec::new(), Vec::new());
    for named in sites {
        match Owner::of(moment, key, vec![named]) {
            Some(row) => rows.push(row),
            None => rest.push(named),
        }
    }
    rows.extend((rest.len() > 1).then(|| Owner::of(moment, key, rest)).flatten());
    rows
}

/// Every owner that has grown by `moment`, but for the sites in `explained`.
pub fn table<'a>(moment: &Moment<'a>, explained: &HashSet<RecordId>) -> Vec<Owner<'a>> {
    let is_candidate = |it: &NamedSite| {
        it.site.kind.is_in_use()
            && !it.site.kind.is_older
            && moment.at_most(it).blocks > 0
            && !explained.contains(&it.site.id)
    };
    let keyed = moment.run.sites().filter(is_candidate).map(|named| (key_of(moment, &named), named));
    let owners = grouped(keyed, |&(key, NamedSite { site, purpose, .. })| {
        (key, matches!(key, Key::Line(_)).then_some(purpose), site.kind.layer, site.kind.memory, site.kind.device)
    });
    let rows = |sites: Vec<(Key<'a>, NamedSite<'a>)>| match (sites[0].0, sites.iter().map(|it| it.1).collect()) {
        (key @ Key::Path(..), sites) => Vec::from_iter(Owner::of(moment, key, sites)),
        (key @ Key::Line(_), sites) => of_line(moment, key, sites),
    };
    owners.into_iter().flat_map(rows).collect()
}
