//! Lengths of time as people type them.

use std::time::Duration;

/// Longer is surely a mistake, and could overflow a deadline.
const MAX_SECONDS: f64 = 1e9;

/// `90`, `90s`, `1.5 min` or `2h`. A bare number is seconds.
pub fn parse(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_seconds = match unit {
        "ms" => 0.001,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    };
    let seconds = number.trim().parse::<f64>().ok()? * unit_seconds;
    Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds <= MAX_SECONDS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn units_are_optional_and_nonsense_is_refused() {
        let ms = ["90", " 1.5 MIN", "2h", "250ms", "-1", "s", "5 weeks", "inf"]
            .map(|text| Some(super::parse(text)?.as_millis()));
        assert_eq!(ms, [Some(90_000), Some(90_000), Some(7_200_000), Some(250), None, None, None, None]);
    }
}
