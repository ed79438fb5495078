//! Prometheus's text format.

use gpuleak_report::printable;
use indexmap::IndexMap;
use std::collections::BTreeMap;

const MAX_LABEL_CHARS: usize = 200;

/// `name="value"` pairs, separated by commas. An empty value is left out, as Prometheus takes it for no label.
pub fn labels(pairs: &[(&str, &str)]) -> String {
    let label = |&(name, value): &(&str, &str)| {
        let value: String = printable(value).chars().take(MAX_LABEL_CHARS).collect();
        format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
    };
    pairs.iter().filter(|(_, value)| !value.is_empty()).map(label).collect::<Vec<_>>().join(",")
}

/// Metrics under construction, of any number of jobs.
#[derive(Default)]
pub struct Exposition {
    /// The labels that every series added from now on gets.
    pub common_labels: String,
    /// By name: the help text, and each series by its labels.
    metrics: IndexMap<&'static str, (&'static str, BTreeMap<String, f64>)>,
}

impl Exposition {
    /// Adds series to a metric. Of those with equal labels the largest stays, since Prometheus rejects duplicates.
    pub fn metric(
        &mut self,
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
    ) {
        let (_, distinct) = self.metrics.entry(name).or_insert((help, BTreeMap::new()));
        for (labels, value) in series.into_iter().filter(|(_, value)| value.is_finite()) {
            let all = format!("{},{}", self.common_labels, labels.as_ref()).trim_matches(',').to_owned();
            distinct.entry(all).and_modify(|known| *known = known.max(value)).or_insert(value);
        }
    }

    /// A metric with no series is left out.
    pub fn finish(self) -> String {
        let mut text = String::new();
        for (name, (help, series)) in self.metrics.into_iter().filter(|(_, (_, series))| !series.is_empty()) {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            text += &format!("# HELP gpuleak_{name} {help}\n# TYPE gpuleak_{name} {kind}\n");
            text.extend(series.into_iter().map(|(labels, value)| format!("gpuleak_{name}{{{labels}}} {value}\n")));
        }
        text
    }
}
