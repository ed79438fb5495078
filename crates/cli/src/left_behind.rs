//! What a stretch of a program, such as a test, left allocated.

use gpuleak_recording::{Layer, Memory, RecordId};
use gpuleak_report::grouped;
use gpuleak_report::model::{Process, Purpose, Site, is_users_cuda_call};
use std::collections::HashMap;

/// Whether a site is the program's own. Libraries and frameworks allocate at first use, and keep that on purpose.
fn is_the_programs(site: &Site) -> bool {
    let is_array = site.layer != Layer::Cuda || !site.held_by.is_empty() || is_numbas(site);
    let is_on_card = site.memory != Memory::Pinned && !site.segment && !site.imported;
    is_on_card && site.purpose != Purpose::Workspace && (is_array || is_users_cuda_call(&site.stack))
}

fn is_numbas(site: &Site) -> bool {
    site.stack.iter().any(|frame| frame.tags.is_numba_driver)
}

/// The sites that grew, with by how much, given each site's change in bytes. Memory that only took the place of other
/// memory on its device is not left behind.
pub fn find<'a>(process: &'a Process, changes: &HashMap<RecordId, i64>) -> Vec<(&'a Site, u64)> {
    let changed = process.sites.iter().filter_map(|site| Some((site, *changes.get(&site.id)?)));
    let devices = grouped(changed.filter(|(site, _)| is_the_programs(site)), |(site, _)| (site.device, site.memory));
    let grown = devices.into_iter().filter(|sites| sites.iter().map(|&(_, bytes)| i128::from(bytes)).sum::<i128>() > 0);
    grown.flatten().filter(|&(_, bytes)| bytes > 0).map(|(site, bytes)| (site, bytes.unsigned_abs())).collect()
}
