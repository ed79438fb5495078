//! Figures and names in words.

use crate::model::{Ending, Frame, How, Place, Purpose, Remedy, ShapeBytes};
use gpuleak_recording::Memory;

pub use gpuleak_linux::text::printable;

/// A size to three figures, such as `1.41 GiB`.
pub fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    let value = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = if value.fract() == 0.0 || value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", UNITS[power as usize])
}

/// `1 block` or `2 blocks`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A size that may be negative.
pub fn signed_size(bytes: i64) -> String {
    format!("{}{}", if bytes < 0 { "-" } else { "" }, size(bytes.unsigned_abs()))
}

/// A rough length of time, such as `4 min`.
pub fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let (unit_seconds, unit) =
        units.into_iter().find(|(unit_seconds, _)| seconds >= 2.0 * unit_seconds).unwrap_or((1.0, "s"));
    format!("{:.0} {unit}", (seconds / unit_seconds).max(1.0))
}

/// A rate, such as `16 MiB a second`.
pub fn rate(bytes_per_second: f64) -> String {
    if bytes_per_second >= 1024.0 {
        format!("{} a second", size(bytes_per_second as u64))
    } else {
        format!("{} an hour", size((bytes_per_second * 3600.0) as u64))
    }
}

/// What memory is for.
pub fn purpose(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Weights => "weights",
        Purpose::Activations => "activations",
        Purpose::Gradients => "gradients",
        Purpose::OptimizerState => "optimizer state",
        Purpose::Workspace => "workspaces",
        Purpose::Temporaries => "a computation's temporaries",
        Purpose::Other => "other arrays",
        Purpose::SavedActivations => "saved for backward",
        Purpose::KeyValueCache => "key-value cache",
        Purpose::Loss => "loss",
        Purpose::OptimizerTemporaries => "optimizer's temporaries",
        Purpose::Graphs => "CUDA graphs' pools",
        Purpose::Cache => "pool cache",
    }
}

/// Arrays of one shape, such as `3 x float32[64, 256]`.
pub fn arrays(row: &ShapeBytes) -> String {
    match (row.shape.text(), row.count) {
        (Some(shape), Some(count)) => format!("{count} x {shape}"),
        (Some(shape), None) => format!("up to {shape}"),
        (None, _) => if row.workspace { "workspaces" } else { "shape not seen" }.into(),
    }
}

/// A remedy, with what it saves.
pub fn remedy(remedy: &Remedy) -> String {
    let (verb, bytes, [no, yes]) = match remedy.peak_bytes {
        Some(bytes) => ("Needs", Some(bytes), [", which does not fit", ", which fits"]),
        None if remedy.tried => {
            ("Tried on a copy: releasing it frees", remedy.saves_bytes, [", which is not enough", ""])
        }
        None => ("Frees", remedy.saves_bytes, [", which is not enough", ""]),
    };
    let verdict = remedy.enough.map_or("", |enough| if enough { yes } else { no });
    let about = if remedy.estimate { "an estimated " } else { "" };
    let saving = bytes.map(|bytes| format!(" {verb} {about}{}{verdict}.", size(bytes)));
    let allows = remedy.allows.as_ref().map(|value| format!(" With it, {value} should fit."));
    remedy.text.clone() + &saving.unwrap_or_default() + &allows.unwrap_or_default()
}

/// A command as one would type it.
pub fn command(arguments: &[String]) -> String {
    let is_plain = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+%".contains(c));
    let quoted = |it: &String| if is_plain(it) { it.clone() } else { format!("'{}'", it.replace('\'', r"'\''")) };
    arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// `; held by a, b`, or nothing.
pub fn held_by(paths: &[String]) -> String {
    if paths.is_empty() { String::new() } else { format!("; held by {}", paths.join(", ")) }
}

/// Where memory lies, such as `on GPU 0`.
pub fn whereabouts(memory: Memory, device: Option<u8>) -> String {
    let gpu = device.map_or("the GPU".into(), |device| format!("GPU {device}"));
    match memory {
        Memory::Device => format!("on {gpu}"),
        Memory::Managed => format!("in managed memory on {gpu}"),
        Memory::Pinned => "in pinned host memory".into(),
    }
}

/// `file:line`, or the best there is.
pub fn position(place: &Place) -> String {
    match (&place.file, place.line, &place.function, &place.address) {
        (Some(file), Some(line), ..) => format!("{file}:{line}"),
        (_, _, Some(function), Some(address)) => format!("{function} ({address})"),
        (_, _, None, Some(name)) | (Some(name), ..) => name.clone(),
        _ if place.is_before_attaching => "(from before attaching)".into(),
        _ => "(no line known)".into(),
    }
}

/// The position, followed by the line's text or else its function.
pub fn quoted(place: &Place) -> String {
    match (&place.source, &place.function) {
        (Some(source), _) => format!("{}   {source}", position(place)),
        (None, Some(function)) if place.address.is_none() => format!("{}   in {function}", position(place)),
        _ => position(place),
    }
}

/// One line of a stack.
pub fn frame(frame: &Frame) -> String {
    let position = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
    let position = position.or_else(|| frame.address()).or_else(|| frame.file.clone()).unwrap_or_default();
    let function = frame.function.as_ref().map(|function| format!(" in {function}")).unwrap_or_default();
    format!("{position}{function}{}", if frame.inlined { " (inlined)" } else { "" })
}

/// How a process ended, as a phrase to follow its name.
pub fn ending(end: &Ending) -> String {
    const SIGNALS: [&str; 31] = [
        "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
        "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF",
        "WINCH", "IO", "PWR", "SYS",
    ];
    let signal = usize::from(end.signal.unwrap_or(0));
    match end.how {
        How::Exit => end
            .code
            .map_or("replaced itself with another program by exec".into(), |code| format!("exited with status {code}")),
        How::Signal => match (SIGNALS.get(signal.wrapping_sub(1)), signal) {
            (Some(name), _) => format!("ended by SIG{name}"),
            // glibc keeps 32 and 33 for itself.
            (None, 34) => "ended by SIGRTMIN".into(),
            (None, 35..64) => format!("ended by SIGRTMIN+{}", signal - 34),
            (None, 64) => "ended by SIGRTMAX".into(),
            (None, _) => format!("ended by signal {signal}"),
        },
        How::Killed => "was killed without warning, as by kill -9".into(),
        How::Detached => "went on after gpuleak detached".into(),
        How::Running => "is still running".into(),
        How::Unknown => format!(
            "may still be running elsewhere; this copy of its recording is {} old",
            duration(end.age_seconds.unwrap_or(0.0))
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_have_three_figures() {
        let sizes = [0, 1023, 1024, 1536, 16 << 20, 1_518_385_664, 85_017_493_504, u64::MAX].map(size);
        assert_eq!(sizes, ["0 B", "1023 B", "1 KiB", "1.50 KiB", "16 MiB", "1.41 GiB", "79.2 GiB", "16 EiB"]);
    }
}
