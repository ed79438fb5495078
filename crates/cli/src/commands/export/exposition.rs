//! Prometheus's text format.

use gpuleak_report::printable;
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

/// Metrics under construction.
pub struct Exposition {
    common_labels: String,
    text: String,
}

impl Exposition {
    pub fn new(common_labels: String) -> Self {
        Self { common_labels, text: String::new() }
    }

    /// Adds a metric, unless it has no series. Of series with equal labels the largest stays: a duplicate is an error.
    pub fn metric<'a>(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (&'a str, f64)>) {
        let mut distinct = BTreeMap::new();
        for (labels, value) in series.into_iter().filter(|(_, value)| value.is_finite()) {
            distinct.entry(labels).and_modify(|known: &mut f64| *known = known.max(value)).or_insert(value);
        }
        if !distinct.is_empty() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            self.text += &format!("# HELP gpuleak_{name} {help}\n# TYPE gpuleak_{name} {kind}\n");
        }
        for (labels, value) in distinct {
            let all = format!("{},{labels}", self.common_labels);
            self.text += &format!("gpuleak_{name}{{{}}} {value}\n", all.trim_matches(','));
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}
