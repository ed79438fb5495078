//! A job as Prometheus metrics. The number of series is bounded, however large the job.

use super::exposition::{Exposition, labels};
use gpuleak_recording::{Layer, Memory};
use gpuleak_report::model::{Device, How, Place, Process, RowKind, Site, Verdict, json_name};
use gpuleak_report::words::position;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

const MAX_DEVICES: usize = 32;
/// With more devices than this, per-device details are dropped to keep the number of series bounded.
const MAX_DETAILED_DEVICES: usize = 4;
const MAX_LINES: usize = 20;

/// A name, a help text and the figure, if it is known.
type DeviceMetric = (&'static str, &'static str, fn(&Process, &Device) -> Option<f64>);

const DEVICE_METRICS: [DeviceMetric; 7] = [
    ("device_running", "1 while the process runs, 0 once its figures are final.", |process, _| {
        (process.end.how != How::Unknown).then(|| f64::from(process.end.how == How::Running))
    }),
    ("device_cuda_bytes", "Live device memory requested through CUDA calls.", |_, device| {
        Some(device.cuda_bytes as f64)
    }),
    ("device_pool_live_bytes", "Live in frameworks' arrays.", |process, device| {
        of_pools(process, device, device.pool_live_bytes)
    }),
    ("device_pool_reserved_bytes", "In frameworks' pools, used or cached.", |process, device| {
        of_pools(process, device, device.pool_reserved_bytes)
    }),
    ("device_peak_bytes", "The most in use at once.", |_, device| Some(device.peak_bytes as f64)),
    ("device_capacity_bytes", "The memory that CUDA can use.", |_, device| {
        device.total_bytes.map(|bytes| bytes as f64)
    }),
    ("device_until_full_seconds", "When the card will be full, if its leaks go on.", |process, device| {
        let here = process.findings.iter().filter(|finding| finding.device == Some(device.index));
        here.filter(|_| !has_ended(process)).find_map(|finding| finding.seconds_until_full)
    }),
];

/// A name, a help text, and the figures by their further labels.
type DetailMetric = (&'static str, &'static str, fn(&Process, &Device) -> Vec<(String, f64)>);

const DETAIL_METRICS: [DetailMetric; 4] = [
    ("device_purpose_bytes", "In use, by what it is for.", |_, device| {
        device.by_purpose.iter().map(|it| (labels(&[("purpose", &json_name(it.purpose))]), it.bytes as f64)).collect()
    }),
    ("device_card_bytes", "The whole card, by what takes it.", |_, device| {
        let mut sums = Sums::default();
        device.card.rows.iter().for_each(|row| sums.add(labels(&[("kind", &json_name(row.kind))]), row.bytes as f64));
        sums.0.into_iter().collect()
    }),
    ("device_free_bytes", "Free on the card.", |_, device| {
        let free = device.card.rows.iter().filter(|row| row.kind == RowKind::Free);
        free.map(|row| (String::new(), row.bytes as f64)).collect()
    }),
    ("device_leak_warning", "1 if a leak is certain and threatens the run.", |process, device| {
        let is_here = process.findings.iter().any(|it| it.is_urgent && it.device.is_none_or(|it| it == device.index));
        vec![(String::new(), f64::from(process.deserves_leak_warning() && is_here))]
    }),
];

/// `bytes` as a pool metric. Unknown, and not 0, if the process uses only a pool whose arrays cannot be seen.
fn of_pools(process: &Process, device: &Device, bytes: u64) -> Option<f64> {
    let is_in_a_pool = |site: &Site| site.stack.iter().any(|frame| frame.tags.unfollowed_pool.is_some());
    (device.pool_reserved_bytes > 0 || !process.sites.iter().any(is_in_a_pool)).then_some(bytes as f64)
}

/// One GPU as one process uses it.
struct DeviceRow {
    /// Running processes come first, then the worst verdict, then the highest peak.
    priority: (bool, Verdict, Reverse<u64>),
    /// The label that tells this row from other processes' rows. It changes when the process restarts.
    recording: String,
    started_unix_ms: u64,
    labels: String,
    values: [Option<f64>; DEVICE_METRICS.len()],
    details: [Vec<(String, f64)>; DETAIL_METRICS.len()],
}

/// Figures by their labels.
#[derive(Default)]
struct Sums(BTreeMap<String, f64>);

impl Sums {
    fn add(&mut self, labels: String, value: f64) {
        *self.0.entry(labels).or_default() += value;
    }

    fn largest(&self, limit: usize) -> Vec<(&str, f64)> {
        let mut all: Vec<_> = self.0.iter().map(|(labels, &value)| (labels.as_str(), value)).collect();
        all.sort_by(|one, other| other.1.total_cmp(&one.1));
        all.truncate(limit);
        all
    }
}

/// The sum of a job's processes.
#[derive(Default)]
pub struct Job {
    ids: BTreeSet<String>,
    processes: Sums,
    out_of_memory_errors: f64,
    devices: Vec<DeviceRow>,
    /// Keyed by place and not yet by label text, as a large job has millions of sites but few lines.
    live_bytes: HashMap<(Arc<Place>, Layer, Memory), f64>,
    leaked_bytes: Sums,
    leak_rates: Sums,
}

fn has_ended(process: &Process) -> bool {
    !matches!(process.end.how, How::Running | How::Unknown)
}

fn line_labels(place: &Place, layer: Layer, memory: Memory) -> String {
    labels(&[
        ("line", &position(place)),
        ("function", place.function.as_deref().unwrap_or_default()),
        ("layer", &json_name(layer)),
        ("memory", &json_name(memory)),
    ])
}

fn device_row(process: &Process, device: &Device) -> DeviceRow {
    // Containers can have equal host names and pids; their recordings' names differ.
    let recording = Path::new(&process.recording).file_stem().unwrap_or_default().to_string_lossy();
    DeviceRow {
        priority: (has_ended(process), process.verdict, Reverse(device.peak_bytes)),
        recording: labels(&[("recording", &recording)]),
        started_unix_ms: process.started_unix_ms,
        details: DETAIL_METRICS.map(|(_, _, values)| values(process, device)),
        labels: labels(&[
            ("host", &process.host),
            ("rank", &process.rank.map(|rank| rank.to_string()).unwrap_or_default()),
            ("gpu", &device.index.to_string()),
            ("uuid", device.uuid.as_deref().unwrap_or_default()),
        ]),
        values: DEVICE_METRICS.map(|(_, _, value)| value(process, device)),
    }
}

impl Job {
    pub fn add(&mut self, process: &Process) {
        self.ids.insert(process.job.clone());
        self.processes.add(labels(&[("verdict", &process.verdict.name()), ("end", &json_name(process.end.how))]), 1.0);
        self.out_of_memory_errors += process.out_of_memory_count as f64;
        self.devices.extend(process.devices.iter().map(|device| device_row(process, device)));
        for site in process.sites.iter().filter(|site| !site.segment && !site.imported && site.live_bytes > 0) {
            *self.live_bytes.entry((site.place.clone(), site.layer, site.memory)).or_default() +=
                site.live_bytes as f64;
        }
        let held = process.findings.iter().filter(|finding| !finding.is_request);
        for leak in held.filter(|finding| matches!(finding.kind, Verdict::Leak | Verdict::OomLeak)) {
            let labels = line_labels(&leak.place, leak.layer, leak.memory);
            if let Some(rate) = leak.bytes_per_second {
                self.leak_rates.add(labels.clone(), rate);
            }
            self.leaked_bytes.add(labels, leak.amount.bytes as f64);
        }
    }

    /// The metrics as text for a file, in which each series names its run.
    pub fn render(mut self) -> String {
        let (mut out, id) = (Exposition::default(), self.ids.pop_first().unwrap_or_default());
        self.devices.iter_mut().for_each(|row| row.labels = format!("{},{}", row.recording, row.labels));
        if self.devices.len() > MAX_DETAILED_DEVICES {
            self.devices.iter_mut().for_each(|row| row.details = Default::default());
        }
        self.write(&id, &mut out);
        out.finish()
    }

    /// Writes the metrics with labels that survive a restart. Processes with equal labels are numbered by age.
    pub fn write_as_service(mut self, id: &str, out: &mut Exposition) {
        self.devices.sort_by(|one, other| {
            (one.started_unix_ms, &one.recording).cmp(&(other.started_unix_ms, &other.recording))
        });
        let mut counts = HashMap::<String, u32>::new();
        for row in &mut self.devices {
            let worker = counts.entry(row.labels.clone()).and_modify(|count| *count += 1).or_default();
            row.labels += &format!(",worker=\"{worker}\"");
        }
        self.write(id, out);
    }

    fn write(mut self, id: &str, out: &mut Exposition) {
        // Prometheus sets the label `job` itself.
        out.common_labels = labels(&[("job_id", id)]);
        out.metric("processes", "Processes, by verdict and by how they ended.", self.processes.largest(usize::MAX));
        out.metric(
            "out_of_memory_errors_total",
            "Requests that failed for lack of memory.",
            [("", self.out_of_memory_errors)],
        );

        self.devices.sort_by(|one, other| (one.priority, &one.labels).cmp(&(other.priority, &other.labels)));
        let (listed, omitted) = self.devices.split_at(self.devices.len().min(MAX_DEVICES));
        for (index, (name, help, _)) in DEVICE_METRICS.into_iter().enumerate() {
            out.metric(name, help, listed.iter().filter_map(|row| Some((row.labels.as_str(), row.values[index]?))));
        }
        for (index, (name, help, _)) in DETAIL_METRICS.into_iter().enumerate() {
            for row in listed {
                out.metric(
                    name,
                    help,
                    row.details[index].iter().map(|(more, value)| (format!("{},{more}", row.labels), *value)),
                );
            }
        }
        out.metric("omitted_devices", "Pairs of process and GPU that have no series.", [("", omitted.len() as f64)]);

        let mut live_bytes = Sums::default();
        for ((place, layer, memory), bytes) in self.live_bytes {
            live_bytes.add(line_labels(&place, layer, memory), bytes);
        }
        out.metric("line_live_bytes", "Held by the lines that hold most.", live_bytes.largest(MAX_LINES));
        out.metric("line_leaked_bytes", "Kept by the lines that leak most.", self.leaked_bytes.largest(MAX_LINES));
        out.metric(
            "line_leak_bytes_per_second",
            "How fast the fastest leaks grow.",
            self.leak_rates.largest(MAX_LINES),
        );
    }
}
