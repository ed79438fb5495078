//! An integer setting of the program's: finding it on the command line or in the environment, and giving it other values.

use anyhow::{Result, bail, ensure};
use std::ffi::OsString;

/// The largest value accepted. A larger one is hardly a size, and would overflow a prediction.
const MOST: u64 = 1 << 24;
/// The usual names of a batch setting, in lower case and without dashes and underscores.
const BATCH_NAMES: [&str; 9] = [
    "batch",
    "batchsize",
    "bs",
    "bsz",
    "trainbatchsize",
    "microbatchsize",
    "batchsizepergpu",
    "pergputrainbatchsize",
    "perdevicetrainbatchsize",
];

#[derive(Debug, PartialEq, Eq)]
enum Position {
    /// The argument at this index is the value.
    Apart(usize),
    /// It is `NAME=8` or `--NAME=8`.
    Joined(usize),
    Environment,
}

#[derive(Debug)]
pub struct Setting {
    pub name: String,
    /// What is typed before the value.
    pub prefix: String,
    pub given: u64,
    position: Position,
}

/// Each argument that names something, with the text of its value.
fn named(command: &[OsString]) -> impl Iterator<Item = (&str, &str, Position)> {
    command.iter().enumerate().skip(1).filter_map(|(index, word)| match word.to_str()?.split_once('=') {
        Some((name, value)) => Some((name, value, Position::Joined(index))),
        None => {
            let value = command.get(index + 1).and_then(|next| next.to_str()).unwrap_or_default();
            Some((word.to_str().filter(|word| word.starts_with('-'))?, value, Position::Apart(index + 1)))
        }
    })
}

/// A flag's name, normalised, since argument parsers accept `--max-length` and `--max_length` alike.
fn plain(name: &str) -> String {
    name.trim_start_matches(['-', '+']).replace('-', "_")
}

/// Such as `batchsize` for Hydra's `data.batch_size`.
fn last_word(name: &str) -> String {
    plain(name).rsplit('.').next().unwrap_or_default().replace('_', "").to_lowercase()
}

impl Setting {
    fn new(name: &str, typed: &str, value: &str, position: Position) -> Result<Self> {
        let Some(given) = value.trim().parse().ok().filter(|given| (1..=MOST).contains(given)) else {
            bail!("cannot vary {typed}: its value is {value:?}. Give it a whole number from 1 to {MOST}");
        };
        let prefix = format!("{typed}{}", if matches!(position, Position::Apart(_)) { ' ' } else { '=' });
        Ok(Self { name: name.into(), prefix, given, position })
    }

    /// Finds the setting `name` in the command, or else uses `variable`, the environment's value of that name.
    pub fn find(name: &str, command: &[OsString], variable: Option<&str>) -> Result<Self> {
        let mut found: Vec<_> = named(command).filter(|(typed, ..)| plain(typed) == plain(name)).collect();
        ensure!(found.len() < 2, "cannot vary {name}: the command has it {} times. Give it once", found.len());
        match (found.pop(), variable) {
            (Some((typed, value, position)), _) => Self::new(name, typed, value, position),
            (None, Some(value)) => Self::new(name, name, value, Position::Environment),
            (None, None) => bail!(
                "cannot vary {name}: it is neither in the command nor in the environment. Give it its present value, as in \
                 --{0} 8 or {0}=8",
                name.trim_start_matches('-')
            ),
        }
    }

    /// The one argument that is plainly the batch. With a second, such as an evaluation's, neither is.
    pub fn only_batch(command: &[OsString]) -> Option<Self> {
        let is_a_batch = |name: &str| BATCH_NAMES.contains(&&*last_word(name)) || last_word(name).contains("batchsize");
        let mut batches = named(command).filter(|(typed, ..)| is_a_batch(typed));
        let (typed, value, position) = batches.next().filter(|_| batches.next().is_none())?;
        Self::new(typed.trim_start_matches('-'), typed, value, position).ok().filter(Self::is_batch)
    }

    pub fn is_batch(&self) -> bool {
        BATCH_NAMES.contains(&&*last_word(&self.name))
    }

    /// The command with another value, and the variable that it needs, if any.
    pub fn with(&self, value: u64, command: &[OsString]) -> (Vec<OsString>, Option<(&str, String)>) {
        let mut command = command.to_vec();
        match self.position {
            Position::Apart(index) => command[index] = value.to_string().into(),
            Position::Joined(index) => command[index] = format!("{}{value}", self.prefix).into(),
            Position::Environment => return (command, Some((&self.name, value.to_string()))),
        }
        (command, None)
    }
}

#[cfg(test)]
mod tests {
    use super::{OsString, Setting};

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(Into::into).collect()
    }

    #[test]
    fn each_form_of_a_setting_gets_the_new_value() {
        for form in ["--max_length 8", "--max-length=8", "-max_length 8", "max_length=8"] {
            let command = words(&format!("python train.py {form} --epochs 8"));
            let setting = Setting::find("max_length", &command, Some("2")).ok();
            let wanted = words(&format!("python train.py {} --epochs 8", form.replace('8', "3")));
            assert_eq!(setting.map(|it| it.with(3, &command).0), Some(wanted), "{form}");
        }
    }

    #[test]
    fn only_a_single_training_batch_is_varied_unasked() {
        let name = |line: &str| Setting::only_batch(&words(line)).map(|it| it.name);
        assert_eq!(name("python a.py --batch-size 8 --batches 9"), Some("batch-size".into()));
        assert_eq!(name("python a.py data.batch_size=8"), Some("data.batch_size".into()));
        for line in ["a --batch_size 8 --eval_batch_size 8", "a --eval_batch_size 8", "a --batch_size auto", "a -b 8"] {
            assert_eq!(name(line), None, "{line}");
        }
    }
}
