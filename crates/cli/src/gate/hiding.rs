//! Applying suppressions. A finding sums many stacks, and a suppression may be for only some of them. So the run is
//! judged again as if the matching stacks had kept nothing, and what the other stacks leak is still found.

use super::Suppression;
use gpuleak_recording::read::Recording;
use gpuleak_recording::{Amount, RecordId};
use gpuleak_report::model::{Finding, Process, Verdict};
use std::collections::HashSet;

/// The matching sites on the lines of the findings that `suppression` is for.
fn matching_sites(process: &Process, suppression: &Suppression) -> HashSet<RecordId> {
    let covered = process.findings.iter().filter(|finding| suppression.covers(finding.kind));
    let lines: HashSet<_> = covered
        .clone()
        .flat_map(|it| [&it.place].into_iter().chain(&it.via).chain(it.other_lines.iter().map(|line| &line.place)))
        .collect();
    let there = process.sites.iter().filter(|site| lines.contains(&site.place)).map(|site| (site.id, &site.stack));
    // Streams and other handles have no row among the sites.
    let stacks = there.chain(covered.map(|finding| (finding.site, &finding.stack)));
    stacks
        .filter(|(_, stack)| stack.iter().any(|frame| suppression.pattern.matches_frame(frame)))
        .map(|it| it.0)
        .collect()
}

/// Whether [`suppress`] may have anything to do.
pub fn any_matches(process: &Process, suppressions: &[Suppression]) -> bool {
    suppressions.iter().any(|suppression| !matching_sites(process, suppression).is_empty())
}

fn forget(recording: &mut Recording, sites: &HashSet<RecordId>, kind: Verdict) {
    for site in recording.sites.iter_mut().filter(|site| sites.contains(&site.id)) {
        (site.never_freed, site.torn_down) = Default::default();
        if kind == Verdict::Leak {
            (site.live, site.after_last_allocation) = Default::default();
        }
    }
}

fn is_suppressible(finding: &Finding) -> bool {
    !finding.kind.is_out_of_memory()
}

fn outline(findings: &[Finding]) -> impl Iterator<Item = (Verdict, Amount)> {
    findings.iter().filter(|finding| is_suppressible(finding)).map(|finding| (finding.kind, finding.amount))
}

/// Judges `recording` with `judge`, less what is suppressed. Only the findings of the result differ from those of a
/// plain report. Also gives the index of each suppression that made a difference.
pub fn suppress(
    mut recording: Recording,
    suppressions: &[Suppression],
    mut judge: impl FnMut(&Recording) -> Process,
) -> (Process, HashSet<usize>) {
    let (mut process, mut used) = (judge(&recording), HashSet::new());
    // Hiding a leak can uncover unfreed blocks on its line, which an earlier suppression may be for.
    loop {
        let mut has_changed = false;
        for (index, suppression) in suppressions.iter().enumerate() {
            let sites = matching_sites(&process, suppression);
            if sites.is_empty() {
                continue;
            }
            let original = recording.sites.clone();
            forget(&mut recording, &sites, suppression.kind);
            let left = judge(&recording).findings;
            if outline(&left).eq(outline(&process.findings)) {
                recording.sites = original;
                continue;
            }
            process.findings.retain(|finding| !is_suppressible(finding));
            process.findings.extend(left.into_iter().filter(is_suppressible));
            used.insert(index);
            has_changed = true;
        }
        if !has_changed {
            return (process, used);
        }
    }
}
