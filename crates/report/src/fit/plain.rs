//! What fits, judged from an ordinary run. A failed step never shows its peak, so an estimate needs an earlier step.

use crate::model::{Device, Finding, Fit, Frame, Purpose, RemedyKind};
use crate::named::{NamedRecording, NamedSite};
use crate::words;
use gpuleak_recording::Layer;
use gpuleak_recording::notes::OutOfMemory;

/// A safety factor, since the pool's fragmentation will differ from that in the step that fitted.
const SAFE_SHARE: f64 = 0.9;

/// If a step failed on larger inputs than an earlier step that succeeded: the share of the batch at which no tensor is
/// larger than in that earlier step.
fn share_by_earlier_step(run: &NamedRecording, error: &OutOfMemory) -> Option<f64> {
    // The optimizer's allocations mark the steps. Only the steps after its first run with all its state allocated.
    let of_optimizer =
        || run.sites().filter(|it| it.purpose == Purpose::OptimizerState && it.site.allocated.blocks > 0);
    let with_state = of_optimizer().map(|it| it.site.first_allocation_clock).max()?;
    let step_began = of_optimizer().map(|it| it.site.last_allocation_clock).max().filter(|&it| it < error.clock)?;
    let held = error.holdings.iter().filter_map(|&(id, amount)| Some((run.site(id)?, amount.bytes)));
    let held: Vec<_> = held.filter(|(it, _)| it.site.kind.is_array() && it.purpose == Purpose::Activations).collect();
    let shrunk = |named: &NamedSite| {
        let noted = run.shape_of(named.site).filter(|noted| noted.clock > step_began)?;
        let (_, bytes) = noted.former.filter(|(clock, _)| (with_state..step_began).contains(clock))?;
        Some(bytes as f64 / noted.bytes.max(1) as f64)
    };
    let bytes = |is_known: bool| {
        held.iter().filter(|it| shrunk(&it.0).is_some() == is_known).map(|it| it.1 as f64).sum::<f64>()
    };
    let least = held.iter().filter_map(|it| shrunk(&it.0)).reduce(f64::min)?;
    Some((least * SAFE_SHARE * 100.0).floor() / 100.0).filter(|&share| share > 0.0 && bytes(true) > 9.0 * bytes(false))
}

fn is_cell(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| {
        ["Cell In[", "<ipython-input-"].iter().any(|start| file.starts_with(start)) || file.contains("/ipykernel")
    })
}

/// Judges a run without a trace. Also adds the share that fits, or the command to find it, to the finding's advice.
pub fn judge(
    run: &NamedRecording,
    devices: &[Device],
    error: Option<&OutOfMemory>,
    finding: Option<&mut Finding>,
) -> Fit {
    let Some(error) = error else {
        let tightest =
            devices.iter().min_by_key(|it| it.limit_bytes().unwrap_or(u64::MAX).saturating_sub(it.peak_bytes));
        let needs_bytes = tightest.filter(|_| !super::has_failed(run)).map(|device| device.peak_bytes);
        let (device, limit_bytes) = (tightest.map(|device| device.index), tightest.and_then(Device::limit_bytes));
        return Fit { device, fits: needs_bytes.map(|_| true), needs_bytes, limit_bytes, ..Fit::default() };
    };
    let limit_bytes = devices.iter().find(|device| Some(device.index) == error.device).and_then(Device::limit_bytes);
    let mut fit = Fit { device: error.device, fits: Some(false), limit_bytes, ..Fit::default() };
    let Some(finding) = finding.filter(|_| error.layer == Layer::PyTorch) else { return fit };
    if let Some(remedy) = finding
        .remedies
        .iter_mut()
        .find(|remedy| remedy.kind == RemedyKind::Batch && remedy.text.contains("smaller batch"))
    {
        fit.fits_share = share_by_earlier_step(run, error);
        if let Some(share) = fit.fits_share {
            remedy.text =
                format!("These inputs are the largest so far. With them, use {:.0}% of the batch.", share * 100.0);
        }
        // A notebook's command starts a kernel, and would run none of its cells.
        let is_in_a_cell = |it: &NamedSite| it.located.stack.iter().any(|frame| is_cell(frame));
        if !run.site(error.site).is_some_and(|request| is_in_a_cell(&request)) {
            let command = words::command(run.recording.process.typed_command());
            remedy.text += &format!(" To find the largest batch that fits, run: gpuleak fit {command}");
        }
        finding.advice = finding.remedies[0].text.clone();
    }
    fit
}
