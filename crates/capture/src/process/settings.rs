//! The `GPULEAK_*` settings. A bad value gets one line and the default.

use super::stderr::say;
use gpuleak_recording::folders;
use std::ffi::{OsString, c_int};
use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    /// Possibly relative.
    pub folder: PathBuf,
    pub local_folder: Option<PathBuf>,
    pub request_signal: Option<c_int>,
    pub own: Vec<String>,
    pub names_holders: bool,
    pub runs_trials: bool,
    pub is_quiet: bool,
    pub keeps_only_problems: bool,
    pub interval: Option<Duration>,
}

fn value_of(name: &str) -> Option<OsString> {
    let given = super::attachment::current().and_then(|it| it.settings.iter().find(|(given, _)| given == name));
    given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
}

fn folder(name: &str) -> Option<PathBuf> {
    value_of(name).filter(|folder| !folder.is_empty()).map(folders::expand_home)
}

/// A variable's value, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    Some(value_of(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

fn setting<T>(name: &str, default: T, parse: impl FnOnce(&str) -> Option<T>, advice: &str) -> T {
    let Some(value) = variable(name) else { return default };
    parse(&value).unwrap_or_else(|| {
        say(format_args!("ignoring {name}={value}: {advice}."));
        default
    })
}

fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn parse_keep(text: &str) -> Option<bool> {
    [("problems", true), ("all", false)]
        .into_iter()
        .find_map(|(name, only)| text.eq_ignore_ascii_case(name).then_some(only))
}

/// Parses `GPULEAK_INTERVAL`. Zero turns it off. Each status line takes a report, so there is a minimum.
fn parse_interval(text: &str) -> Option<Option<Duration>> {
    let interval = gpuleak_linux::time::parse(text)?;
    Some((!interval.is_zero()).then(|| interval.max(Duration::from_millis(200))))
}

/// Parses `GPULEAK_SIGNAL`. It accepts only signals that say nothing about how the program should end.
fn parse_signal(text: &str) -> Option<Option<c_int>> {
    const NAMED: [(&str, c_int); 6] = [
        ("URG", libc::SIGURG),
        ("USR1", libc::SIGUSR1),
        ("USR2", libc::SIGUSR2),
        ("WINCH", libc::SIGWINCH),
        ("PWR", libc::SIGPWR),
        ("IO", libc::SIGIO),
    ];
    let text = text.to_ascii_uppercase();
    let name = text.trim_start_matches("SIG");
    if name == "NONE" {
        return Some(None);
    }
    let number = match name.strip_prefix("RTMIN") {
        Some("") => Some(libc::SIGRTMIN()),
        Some(offset) => offset.parse::<u8>().ok().map(|offset| libc::SIGRTMIN() + c_int::from(offset)),
        None => name.parse().ok(),
    };
    let named =
        NAMED.iter().find(|&&(known, signal)| known == name || Some(signal) == number).map(|&(_, signal)| signal);
    named.or(number.filter(|number| (libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(number))).map(Some)
}

impl Settings {
    pub fn from_environment() -> Self {
        let own = variable("GPULEAK_OWN").unwrap_or_default();
        let signals = "use URG (the default), USR1, USR2, WINCH, PWR, IO, RTMIN+N or none";
        Self {
            folder: folder("GPULEAK_DIR").unwrap_or(folders::DEFAULT.into()),
            local_folder: folder("GPULEAK_LOCAL_DIR"),
            is_quiet: setting("GPULEAK_QUIET", false, parse_switch, "use 1 or 0 (the default)"),
            keeps_only_problems: setting("GPULEAK_KEEP", false, parse_keep, "use problems or all (the default)"),
            interval: setting("GPULEAK_INTERVAL", None, parse_interval, "use a time such as 30s, 5min or 1h"),
            request_signal: setting("GPULEAK_SIGNAL", Some(libc::SIGURG), parse_signal, signals),
            names_holders: setting("GPULEAK_HOLDERS", true, parse_switch, "use 1 (the default) or 0"),
            runs_trials: setting("GPULEAK_TRIALS", true, parse_switch, "use 1 (the default) or 0"),
            own: own.split(',').map(str::trim).filter(|name| !name.is_empty()).map(folders::expand_own).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse_signal;

    #[test]
    fn a_signal_may_be_spelled_in_any_usual_way() {
        assert_eq!(["usr1", "SIGUSR1", "10"].map(parse_signal), [Some(Some(libc::SIGUSR1)); 3]);
        assert_eq!(parse_signal("RTMIN+2"), Some(Some(libc::SIGRTMIN() + 2)));
        assert_eq!(parse_signal("none"), Some(None));
    }

    #[test]
    fn one_that_ends_the_program_is_refused() {
        assert_eq!(["TERM", "9", "RTMIN+99", "RTMIN-1", ""].map(parse_signal), [None; 5]);
    }
}
