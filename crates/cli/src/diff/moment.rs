//! Finding a moment in a recording, and what each site held then.

use super::Held;
use gpuleak_recording::RecordId;
use gpuleak_recording::read::{Recording, Site};
use gpuleak_report::model::{Mark, Process};
use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

/// A history keeps 27 significant bits, so it understates a value by less than `value >> HISTORY_PRECISION_BITS`.
const HISTORY_PRECISION_BITS: u32 = 26;

/// A moment as the user named it. A mark with exactly that name wins over a mark number or a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    /// A mark's name, `#` and a mark's number, or a time.
    pub text: String,
    /// The time since the recording began, if the text reads as one.
    pub time: Option<Duration>,
}

/// The error for a moment that a process lacks. Its text lists the marks that the process has.
#[derive(Debug)]
pub struct NoSuchMoment(String);

impl fmt::Display for NoSuchMoment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for NoSuchMoment {}

/// What each site held.
pub(super) struct Holdings {
    pub by_site: HashMap<RecordId, Held>,
    pub is_approximate: bool,
    pub caveat: Option<&'static str>,
}

impl Holdings {
    fn exact(by_site: impl Iterator<Item = (RecordId, gpuleak_recording::Amount)>) -> Self {
        Self { by_site: by_site.map(|(id, amount)| (id, amount.into())).collect(), is_approximate: false, caveat: None }
    }

    /// The holdings at `moment`, or the latest if there is none.
    pub fn at(moment: Option<&Moment>, recording: &Recording, process: &Process) -> Result<Self, NoSuchMoment> {
        let Some(moment) = moment else {
            return Ok(Self::exact(recording.sites.iter().map(|site| (site.id, site.live))));
        };
        let mut marks: Vec<_> = process.marks.iter().filter(|mark| mark.name == moment.text).collect();
        if marks.is_empty() {
            marks.extend(process.marks.iter().filter(|mark| format!("#{}", mark.number) == moment.text));
        }
        match (marks.as_slice(), moment.time) {
            ([mark], _) => Ok(Self::exact(mark.holdings.iter().copied())),
            ([], Some(time)) => Ok(Self::at_time(recording, time)),
            ([], None) => Err(missing(&moment.text, process)),
            _ => Err(NoSuchMoment(format!(
                "process {} set the mark \"{}\" more than once. Choose one by number: {}{}",
                process.pid,
                moment.text,
                listed(marks),
                dropped(process),
            ))),
        }
    }

    fn at_time(recording: &Recording, time: Duration) -> Self {
        let starts_ms = recording.timeline_ms();
        let begun = starts_ms.iter().take_while(|&&start_ms| u128::from(start_ms) < time.as_millis()).count();
        let held = |site: &Site| {
            let bytes = begun.checked_sub(1).map_or(0, |bucket| bytes_after(recording, site, bucket));
            (site.id, Held { bytes, blocks: None })
        };
        Self {
            by_site: recording.sites.iter().map(held).collect(),
            is_approximate: true,
            caveat: (begun == starts_ms.len())
                .then_some("The recorded history ends before this time, so the latest figures stand in."),
        }
    }
}

/// The least that a site can have held at the end of a bucket. That value lies in the next bucket's range as well.
fn bytes_after(recording: &Recording, site: &Site, bucket: usize) -> u64 {
    let (history, live) = (recording.history(site), site.live.bytes);
    let Some([this, next]) = history.get(bucket..bucket + 2) else { return live };
    let floor = this.least.max(next.least);
    // Rounding alone must not show as growth.
    if (live - (live >> HISTORY_PRECISION_BITS)..live).contains(&floor) { live } else { floor }
}

fn listed<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> String {
    let describe = |mark: &Mark| format!("@#{} \"{}\" at {:.1} s", mark.number, mark.name, mark.seconds);
    marks.into_iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn dropped(process: &Process) -> String {
    match process.marks.last() {
        Some(last) if last.number > process.marks.len() as u64 => {
            format!(". Of its {} marks only the first and last eight are kept", last.number)
        }
        _ => String::new(),
    }
}

fn missing(name: &str, process: &Process) -> NoSuchMoment {
    let known = if process.marks.is_empty() {
        "It set none; gpuleak_mark() does that".into()
    } else {
        format!("It has {}{}", listed(&process.marks), dropped(process))
    };
    NoSuchMoment(format!(
        "process {} has no mark \"{name}\". {known}. A time, such as @90s, needs no mark",
        process.pid
    ))
}
