//! The answer of `gpuleak fit`.

use super::detail::Detail;
use super::makeup;
use super::page::Page;
use crate::model::Fit;
use crate::words::{self, count, size};

/// The answer in two sentences.
pub fn headline(fit: &Fit) -> String {
    let (Some(needs_bytes), Some(fits)) = (fit.needs_bytes, fit.fits) else {
        return "cannot tell what the work needs.".into();
    };
    let subject = if fit.steps > 0 { "a step" } else { "the work" };
    let limit = fit.limit_bytes.map(|bytes| format!(", and {} is allowed", size(bytes))).unwrap_or_default();
    let holes = if Some(needs_bytes) <= fit.limit_bytes { " with the pool's holes" } else { "" };
    let batch = fit.batch.map_or("It".into(), |batch| format!("Batch {batch}"));
    let largest = fit.fits_batch.map(|batch| format!("batch {batch}"));
    let largest = largest.or(fit.fits_share.map(|share| format!("{:.0}% of the batch", share * 100.0)));
    let answer = match (fits, largest, fit.fits_share) {
        (true, Some(largest), Some(share)) if share > 1.0 => format!("fits, and so does {largest}"),
        (true, ..) => "fits".into(),
        (false, _, Some(0.0)) => format!("does not fit{holes}, nor does any smaller batch"),
        (false, Some(largest), _) => format!("does not fit{holes}; {largest} does"),
        (false, None, _) => format!("does not fit{holes}"),
    };
    format!("{subject} needs {}{limit}. {batch} {answer}.", size(needs_bytes))
}

/// `who` is a rank or the like, with its colon.
pub fn write(page: &mut Page, fit: &Fit, who: &str) {
    page.line(0, format_args!("gpuleak: {who}{}", headline(fit)));
    page.gap();
    if let Some(peak) = &fit.makeup {
        page.list(1, "At the peak: ", &makeup::purposes(&peak.by_purpose));
        makeup::write(page, 1, peak, &Detail { items: 3, frames: 0, is_full: false });
        page.gap();
    }
    for (index, remedy) in fit.remedies.iter().enumerate() {
        page.line(1, format_args!("{} {}", if index == 0 { "Fix:" } else { "Or: " }, words::remedy(remedy)));
    }
    page.gap();
    fit.caveats.iter().for_each(|caveat| page.line(1, caveat));
    if fit.needs_bytes.is_some() && fit.steps > 0 {
        let loan = (fit.lent_bytes > 0).then(|| format!(", with {} lent from the host", size(fit.lent_bytes)));
        page.line(1, format_args!("From {}{}.", count(fit.steps.into(), "step"), loan.unwrap_or_default()));
    }
}
