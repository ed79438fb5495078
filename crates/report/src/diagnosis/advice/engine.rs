//! What to do when an inference engine does not fit, in the words of its own settings.

use super::work::Work;
use crate::diagnosis::thresholds::Share;
use crate::model::{Purpose, Remedy, RemedyKind};
use crate::words::size;
use gpuleak_recording::engines::{Engine, Part, Setting, Sizing};

/// How a setting is given on a command line, and its value there.
fn given<'a>(command: &'a [String], setting: &Setting) -> Option<(&'static str, &'a str)> {
    let at = |(index, word): (usize, &'a String)| {
        let (name, value) = word.split_once('=').or_else(|| Some((word, command.get(index + 1)?)))?;
        Some((*setting.flags.iter().find(|flag| **flag == name.replace('_', "-"))?, value))
    };
    command.iter().enumerate().rev().find_map(at)
}

struct Advice<'a> {
    work: &'a Work<'a>,
    command: &'a [String],
    /// The program is the engine's own, so its flags can be typed.
    has_flags: bool,
}

impl Advice<'_> {
    fn bytes_of(&self, part: Part) -> u64 {
        self.work.bytes_for(part.into())
    }

    /// What parts of this size can have. A quarter of their room is left for all that the engine has yet to allocate.
    fn room_for(&self, bytes: u64) -> Option<u64> {
        let room_bytes = bytes.checked_sub(self.work.error.shortfall_bytes?)?;
        Some(room_bytes - Share::Quarter.of(room_bytes))
    }

    fn set(&self, setting: &Setting, value: impl std::fmt::Display) -> String {
        let flag =
            given(self.command, setting).map(|it| it.0).or(setting.flags.first().copied().filter(|_| self.has_flags));
        flag.map_or_else(|| format!("Set {}={value}.", setting.name), |flag| format!("Use {flag} {value}."))
    }

    /// Gives the setting the value at which parts of so many `bytes`, its own among them, would fit.
    fn scaled(&self, setting: &Setting, bytes: u64) -> Option<String> {
        let Sizing::Scales { unit, default, .. } = setting.sizing else { return None };
        let share = self.room_for(bytes)? as f64 / bytes.max(1) as f64;
        let value = given(self.command, setting).map_or(default.filter(|_| self.has_flags), |it| it.1.parse().ok());
        match value.filter(|&value| value > 0).map(|value| (value as f64 * share) as u64 / unit * unit) {
            Some(0) => None,
            Some(value) => Some(self.set(setting, value)),
            None => Some((share * 100.0) as u64)
                .filter(|&percent| percent > 0)
                .map(|percent| format!("Lower {} to {percent}% of what it is.", setting.name)),
        }
    }

    /// For parts of which none can make room alone.
    fn all_scaled(&self, settings: &[Setting]) -> Option<Remedy> {
        let bytes_of = |it: &Setting| if let Sizing::Scales { part, .. } = it.sizing { self.bytes_of(part) } else { 0 };
        let (bytes, sizing) =
            (settings.iter().map(bytes_of).fold(0, u64::saturating_add), settings.iter().filter(|it| bytes_of(it) > 0));
        let texts: Vec<_> = sizing.map(|it| self.scaled(it, bytes)).collect::<Option<_>>()?;
        let remedy = Remedy::new(RemedyKind::Combination, format!("Do both. {}", texts.join(" ")), None);
        (texts.len() > 1).then_some(Remedy { estimate: true, ..remedy })
    }

    fn share_of_card(&self, setting: &Setting, default: f64) -> Option<String> {
        let error = self.work.error;
        let card_bytes = self.work.run.device(error.device?)?.total_bytes?;
        let room_bytes = error.in_use_bytes.saturating_add(error.cached_bytes).saturating_add(error.card_free_bytes?);
        let share = given(self.command, setting).and_then(|it| it.1.parse().ok()).unwrap_or(default);
        let cut_bytes = self.bytes_of(Part::Cache) - self.room_for(self.bytes_of(Part::Cache))?;
        let share = share.min(room_bytes as f64 / card_bytes as f64) - cut_bytes as f64 / card_bytes as f64;
        (cut_bytes > 0 && share > 0.0).then(|| self.set(setting, format!("{:.2}", (share * 100.0).floor() / 100.0)))
    }

    fn cap(&self, setting: &Setting) -> Option<String> {
        let error = self.work.error;
        let free_bytes =
            error.card_free_bytes.filter(|&free| self.work.is_under_cap && Some(free) > error.request_bytes)?;
        let bytes = error
            .in_use_bytes
            .saturating_add(error.cached_bytes)
            .saturating_add(free_bytes - Share::Quarter.of(free_bytes));
        Some(format!("Raise {} to {bytes} ({}), which the card has room for.", setting.name, size(bytes)))
    }

    fn of(&self, setting: &Setting) -> Option<Remedy> {
        let (part, text) = match setting.sizing {
            Sizing::Scales { part, .. } => (Some(part), self.scaled(setting, self.bytes_of(part))?),
            Sizing::Bytes(part) => {
                (Some(part), self.set(setting, given(self.command, setting).and(self.room_for(self.bytes_of(part)))?))
            }
            Sizing::ShareOfCard(default) => (Some(Part::Cache), self.share_of_card(setting, default)?),
            Sizing::Cap => (None, self.cap(setting)?),
        };
        let why = match part {
            Some(Part::Cache) => " That makes the key-value cache smaller.",
            Some(Part::Compute) => " That puts fewer tokens through the model at once.",
            _ => "",
        };
        Some(Remedy { estimate: true, ..Remedy::new(RemedyKind::Setting, text + why, None) })
    }
}

fn is_command_of(engine: &Engine, command: &[String]) -> bool {
    let is_its = |word: &String| {
        engine.command.is_some_and(|start| word.rsplit('/').next().is_some_and(|it| it.starts_with(start)))
    };
    // An interpreter and its options come before a script or a module.
    let is_interpreter =
        command.first().is_some_and(|program| program.rsplit('/').next().is_some_and(|it| it.starts_with("python")));
    command.iter().skip(usize::from(is_interpreter)).find(|word| !word.starts_with('-')).is_some_and(is_its)
}

/// None unless an engine made the request.
pub fn remedies(work: &Work) -> Vec<Remedy> {
    let Some((engine, _)) = work.request.engine() else { return Vec::new() };
    if let Some(text) = engine.on_large_model.filter(|_| work.request.purpose == Purpose::Weights) {
        return vec![Remedy::new(RemedyKind::ModelSize, format!("The model's weights do not fit. {text}"), None)];
    }
    let command = work.run.recording.process.typed_command();
    let advice = Advice { work, command, has_flags: is_command_of(engine, command) };
    // A size in bytes overrules a share.
    let has_bytes =
        engine.settings.iter().any(|it| matches!(it.sizing, Sizing::Bytes(_)) && given(command, it).is_some());
    let applies = |it: &&Setting| !(has_bytes && matches!(it.sizing, Sizing::ShareOfCard(_)));
    let alone: Vec<_> = engine.settings.iter().filter(applies).filter_map(|setting| advice.of(setting)).collect();
    if alone.is_empty() { advice.all_scaled(engine.settings).into_iter().collect() } else { alone }
}

#[cfg(test)]
mod tests {
    use super::{given, is_command_of};
    use gpuleak_recording::engines::ENGINES;

    #[test]
    fn a_flag_is_found_as_people_type_it_and_the_last_one_counts() {
        let (engine, words) = (&ENGINES[0], |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>());
        let flag = engine.settings[1].flags[0];
        for typed in
            [format!("{flag} 0.5"), format!("{flag} 0.9 {flag}=0.5"), format!("--{} 0.5", flag[2..].replace('-', "_"))]
        {
            assert_eq!(given(&words(&format!("python serve.py {typed}")), &engine.settings[1]), Some((flag, "0.5")));
        }
        let alias = words("python serve.py --device-memory-utilization 0.5");
        assert_eq!(given(&alias, &engine.settings[1]), Some(("--device-memory-utilization", "0.5")));
        let name = engine.command.unwrap_or_default();
        let lines = [
            format!("python /v/bin/{name} serve"),
            format!("python -m {name}.api"),
            format!("python a.py --with {name}"),
        ];
        assert_eq!(lines.map(|line| is_command_of(engine, &words(&line))), [true, true, false]);
    }
}
