//! Nodes' metrics pages, read and summed up as Prometheus would. No I/O.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// A label's value stays escaped, as it is in the page.
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\w+)="((?:[^"\\]|\\.)*)""#).expect("it is valid"));

/// The endings of the series that only rise.
const RISING: [&str; 3] = ["_total", "_bucket", "_count"];

/// The values by series, whose name is without `bobbin_` and has its labels.
pub struct Page(BTreeMap<String, f64>);

impl Page {
    pub fn parse(text: &str) -> Self {
        let sample = |line: &str| {
            let (series, value) = line.strip_prefix("bobbin_")?.rsplit_once(' ')?;
            Some((series.to_owned(), value.parse().ok()?))
        };
        Self(text.lines().filter_map(sample).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// By name. Gauges have their last value, and all others their rise in a second.
#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<(Labels, f64)>>);

type Labels = BTreeMap<String, String>;

impl Samples {
    /// Gives each the label `node`.
    pub fn add(&mut self, node: &str, before: &Page, after: &Page, seconds: f64) {
        for (series, &value) in &after.0 {
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let value = match before.0.get(series) {
                _ if !RISING.iter().any(|ending| name.ends_with(ending)) => value,
                Some(&earlier) if earlier <= value => (value - earlier) / seconds,
                // It is new, or the node has restarted.
                _ => value / seconds,
            };
            let labels = LABEL.captures_iter(labels);
            let labels = labels.map(|label| (label[1].to_owned(), label[2].to_owned()));
            let labels = labels.chain([("node".into(), node.into())]).collect();
            self.0.entry(name.into()).or_default().push((labels, value));
        }
    }

    pub fn sum_by(&self, name: &str, keys: &[&str]) -> Sums {
        let mut sums = BTreeMap::new();
        for (labels, value) in self.0.get(name).into_iter().flatten() {
            let values = keys
                .iter()
                .map(|&key| labels.get(key).cloned().unwrap_or_default());
            *sums.entry(values.collect()).or_default() += value;
        }
        Sums(sums)
    }

    /// Of those that have counted something.
    pub fn histograms_by(&self, name: &str, keys: &[&str]) -> BTreeMap<Vec<String>, Histogram> {
        let mut histograms = BTreeMap::<_, Histogram>::new();
        let buckets = self.sum_by(&format!("{name}_bucket"), &[keys, &["le"]].concat());
        for (mut labels, count) in buckets.0 {
            let bound = labels.pop().and_then(|bound| bound.parse().ok());
            (histograms.entry(labels).or_default().0).extend(bound.map(|bound| (bound, count)));
        }
        histograms.retain(|_, histogram| {
            histogram.0.sort_by(|one, other| one.0.total_cmp(&other.0));
            histogram.rate() > 0.0
        });
        histograms
    }
}

/// By the labels' values.
pub struct Sums(pub BTreeMap<Vec<String>, f64>);

impl Sums {
    pub fn of(&self, labels: &[String]) -> f64 {
        self.0.get(labels).copied().unwrap_or(0.0)
    }
}

/// Each bound in seconds, with the rate of all up to it.
#[derive(Default)]
pub struct Histogram(Vec<(f64, f64)>);

impl Histogram {
    pub fn rate(&self) -> f64 {
        self.0.last().map_or(0.0, |&(_, rate)| rate)
    }

    /// In seconds, and at most the last finite bound.
    pub fn quantile(&self, share: f64) -> f64 {
        let (rank, mut below) = (share * self.rate(), (0.0, 0.0));
        for &(bound, rate) in self.0.iter().filter(|(bound, _)| bound.is_finite()) {
            if rate >= rank {
                return below.0 + (bound - below.0) * (rank - below.1) / (rate - below.1);
            }
            below = (bound, rate);
        }
        below.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(before: &str, after: &str) -> Samples {
        let mut samples = Samples::default();
        for node in ["a", "b"] {
            samples.add(node, &Page::parse(before), &Page::parse(after), 2.0);
        }
        samples
    }

    #[test]
    fn counters_become_rates_also_across_a_restart_and_gauges_stay() {
        let samples = samples(
            "bobbin_x_total 10\nbobbin_y_total 90\nbobbin_lag{group=\"a \\\"} 1\"} 9",
            "bobbin_x_total 30\nbobbin_y_total 4\nbobbin_lag{group=\"a \\\"} 1\"} 7",
        );
        let sum = |name| samples.sum_by(name, &[]).of(&[]);
        assert_eq!((sum("x_total"), sum("y_total")), (20.0, 4.0));
        let lag = samples.sum_by("lag", &["group"]);
        assert_eq!(lag.of(&[r#"a \"} 1"#.into()]), 14.0);
    }

    #[test]
    fn quantiles_are_read_between_the_bounds_in_their_numeric_order() {
        let bucket = |(le, count)| format!("bobbin_t_bucket{{le=\"{le}\"}} {count}\n");
        let page = [("2", 50), ("10", 90), ("+Inf", 100)].map(bucket).concat();
        let histogram = &samples("", &page).histograms_by("t", &[])[&vec![]];
        assert_eq!(
            [0.25, 0.7, 0.99].map(|q| histogram.quantile(q)),
            [1.0, 6.0, 10.0]
        );
    }
}
