//! A job as a pprof heap profile: a gzipped protocol buffer.

use flate2::Compression;
use flate2::write::GzEncoder;
use gpuleak_report::model::{Frame, Process, Site, json_name};
use gpuleak_report::printable;
use prost::Message;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::io::{self, Write};

/// A name, a unit and the figure.
type SampleType = (&'static str, &'static str, fn(&Site) -> u64);

/// The profile's sample types. Viewers show the last one by default.
const SAMPLE_TYPES: [SampleType; 5] = [
    ("alloc_objects", "count", |site| site.allocations),
    ("alloc_space", "bytes", |site| site.allocated_bytes),
    ("peak_space", "bytes", |site| site.bytes_at_peak),
    ("inuse_objects", "count", |site| site.live_blocks),
    ("inuse_space", "bytes", |site| site.live_bytes),
];

// The fields of pprof's format that are used. Every text is an index into `strings`, and ids count from 1.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message, PartialEq, Eq, Hash)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Gives each distinct value a number, from 1.
#[derive(Default)]
struct Table<T>(HashMap<T, u64>);

impl<T: Hash + Eq> Table<T> {
    fn id(&mut self, value: T) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(value).or_insert(next)
    }

    fn in_order(self) -> impl Iterator<Item = (u64, T)> {
        self.0.into_iter().map(|(value, id)| (id, value)).collect::<BTreeMap<_, _>>().into_iter()
    }
}

/// The sum of a job's processes.
#[derive(Default)]
pub struct Builder {
    strings: Table<String>,
    /// Name and file.
    functions: Table<(u64, u64)>,
    lines: Table<Line>,
    samples: BTreeMap<(Vec<u64>, Vec<Label>), [i64; SAMPLE_TYPES.len()]>,
}

impl Builder {
    pub fn add(&mut self, process: &Process) {
        let mut locations = HashMap::new();
        // Segments hold the arrays, and imported blocks are another process's, so both would count twice.
        for site in process.sites.iter().filter(|site| !site.segment && !site.imported) {
            let locate = |frame| *locations.entry(std::ptr::from_ref(frame)).or_insert_with(|| self.location(frame));
            let mut stack: Vec<_> = site.stack.iter().map(|frame| &**frame).map(locate).collect();
            if stack.is_empty() {
                stack.push(self.location(&Frame::default()));
            }
            let mut labels = vec![self.label("layer", &json_name(site.layer))];
            labels.push(self.label("memory", &json_name(site.memory)));
            labels.extend(site.device.map(|device| self.label("gpu", &device.to_string())));
            for (sum, (_, _, value)) in self.samples.entry((stack, labels)).or_default().iter_mut().zip(SAMPLE_TYPES) {
                *sum = sum.saturating_add_unsigned(value(site));
            }
        }
    }

    fn text(&mut self, text: &str) -> u64 {
        if text.is_empty() { 0 } else { self.strings.id(printable(text)) }
    }

    fn label(&mut self, key: &str, text: &str) -> Label {
        Label { key: self.text(key), text: self.text(text) }
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let file = frame.file.as_deref().or(frame.module.as_deref()).unwrap_or_default();
        let name = match frame.function.as_deref() {
            // Viewers merge functions by name, and every Python file has a `<module>`, so use the file's name.
            Some("<module>") => file.into(),
            Some(function) => function.into(),
            None => frame.address().unwrap_or("(no line known)".into()),
        };
        let function = (self.text(&name), self.text(file));
        self.lines.id(Line { function: self.functions.id(function), number: frame.line.unwrap_or(0) })
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let sample_types =
            SAMPLE_TYPES.map(|(name, unit, _)| ValueType { name: self.text(name), unit: self.text(unit) });
        let sample = |((locations, labels), values)| Sample { locations, values: Vec::from(values), labels };
        let profile = Profile {
            sample_types: sample_types.into(),
            samples: self.samples.into_iter().map(sample).collect(),
            locations: self.lines.in_order().map(|(id, line)| Location { id, lines: vec![line] }).collect(),
            functions: self.functions.in_order().map(|(id, (name, file))| Function { id, name, file }).collect(),
            strings: [String::new()].into_iter().chain(self.strings.in_order().map(|(_, text)| text)).collect(),
        };
        let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
        zipped.write_all(&profile.encode_to_vec())?;
        zipped.finish()
    }
}
