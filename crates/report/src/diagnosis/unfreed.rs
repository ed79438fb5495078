//! Blocks that the program's own CUDA calls never freed. Frameworks and libraries leave theirs on purpose.

use super::{Case, Suspect};
use crate::model::{Finding, Verdict};
use crate::symbols::is_users_cuda_call;
use crate::views::words::{count, size};
use gpuleak_recording::{Amount, End, Layer};

/// One finding a line, the largest first.
pub fn find(case: &Case) -> Vec<Finding> {
    // A program that was cut short never had the chance to free what it still held.
    let exited = matches!(case.recording.end, Some(End::Exit(_)));
    let unfreed =
        |suspect: &Suspect| suspect.site.torn_down + if exited { suspect.site.never_freed } else { Amount::default() };
    let is_own_block = |suspect: &Suspect| {
        let kind = suspect.site.kind;
        kind.layer == Layer::Cuda && kind.is_in_use() && is_users_cuda_call(&suspect.located.stack)
    };
    let finding = |line: Vec<Suspect>| {
        let amount: Amount = line.iter().map(unfreed).sum();
        let evidence = format!("{}, {}, never freed", count(amount.blocks, "block"), size(amount.bytes));
        let advice =
            "No loop keeps adding to it, and the driver takes it back with the context. Free it when its work is done.";
        Some(line.iter().max_by_key(|suspect| unfreed(suspect).bytes)?.finding(
            Verdict::Unfreed,
            amount,
            evidence,
            advice.into(),
        ))
    };
    let suspects = case.suspects().filter(|suspect| unfreed(suspect).blocks > 0).filter(is_own_block);
    let mut findings: Vec<_> = super::by_line(suspects).into_iter().filter_map(finding).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.amount.bytes));
    findings
}
