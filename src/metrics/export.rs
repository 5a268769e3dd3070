//! All cores' metrics as OpenMetrics text. Runs on the HTTP thread and only reads.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::{Registry, Unit};

use super::histogram::{Histogram, Totals};
use super::process::ProcessCollector;
use super::quorum::{QuorumCollector, QuorumMetrics};
use super::tls::{TlsCollector, TlsMetrics};
use super::{COUNTERS, CoreMetrics, Counter, GAUGES, Gauge, Series, topics};

/// Dashboards and alerts expect these from the start. Other APIs appear with their first request.
const ALWAYS_LISTED: [&str; 2] = ["Produce", "Fetch"];

/// Cores count in whole numbers, and Prometheus expects seconds.
const FRACTIONS: [(&str, f64); 2] = [("_microseconds", 1e6), ("_milliseconds", 1e3)];

/// Renders the metrics of a node.
#[derive(Debug)]
pub struct Exporter(Registry);

impl Exporter {
    /// The media type of [`Self::render`]'s text.
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// A core's place in `cores` is its `core` label.
    pub fn new(cores: Vec<Arc<CoreMetrics>>) -> Self {
        let mut registry = Registry::with_prefix("bobbin");
        registry.register_collector(Box::new(Cores(cores)));
        Self(registry)
    }

    pub fn with_quorum(mut self, metrics: Arc<QuorumMetrics>) -> Self {
        self.0
            .register_collector(Box::new(QuorumCollector(metrics)));
        self
    }

    pub fn with_tls(mut self, listeners: Vec<Arc<TlsMetrics>>) -> Self {
        self.0.register_collector(Box::new(TlsCollector(listeners)));
        self
    }

    pub fn with_process(mut self, data_directories: Vec<PathBuf>) -> Self {
        (self.0).register_collector(Box::new(ProcessCollector(data_directories)));
        self
    }

    pub fn render(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.0).expect("writing to a string cannot fail");
        page
    }
}

#[derive(Debug)]
struct Cores(Vec<Arc<CoreMetrics>>);

impl Collector for Cores {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_requests(&mut out)?;
        self.encode_errors(&mut out)?;
        self.encode_topics(&mut out)?;
        self.encode_lag(&mut out)?;
        for series in COUNTERS {
            self.encode_series(&mut out, series, MetricType::Counter, Counter::get)?;
        }
        for series in GAUGES {
            self.encode_series(&mut out, series, MetricType::Gauge, Gauge::get)?;
        }
        Ok(())
    }
}

impl Cores {
    fn encode_series<T>(
        &self,
        out: &mut DescriptorEncoder,
        series: &Series<T>,
        kind: MetricType,
        get: fn(&T) -> u64,
    ) -> fmt::Result {
        let in_seconds = |(unit, scale)| Some((series.name.strip_suffix(unit)?, scale));
        let (name, scale) = match FRACTIONS.into_iter().find_map(in_seconds) {
            Some((stem, scale)) => (format!("{stem}_seconds"), Some(scale)),
            None => (series.name.into(), None),
        };
        let mut family = out.encode_descriptor(&name, series.help, None, kind)?;
        for (index, core) in self.0.iter().enumerate() {
            let (labels, value) = ([("core", index)], get((series.of)(core)));
            let mut one = family.encode_family(&labels)?;
            match (kind, scale.map(|scale| value as f64 / scale)) {
                (MetricType::Counter, None) => encode_count(one, value),
                (MetricType::Counter, Some(seconds)) => {
                    one.encode_counter::<NoLabelSet, _, u64>(&seconds, None)
                }
                (_, None) => one.encode_gauge(&value),
                (_, Some(seconds)) => one.encode_gauge(&seconds),
            }?;
        }
        Ok(())
    }

    fn encode_errors(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let mut sums = BTreeMap::new();
        (self.0.iter()).for_each(|core| core.errors.add_to(&mut sums));
        let help = "Replies that tell of an error, each under its first.";
        let mut family =
            out.encode_descriptor("request_errors", help, None, MetricType::Counter)?;
        for ((api, error), count) in sums {
            encode_count(
                family.encode_family(&[("api", api), ("error", error)])?,
                count,
            )?;
        }
        Ok(())
    }

    fn encode_topics(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let mut sums = BTreeMap::new();
        (self.0.iter()).for_each(|core| core.topics.add_to(&mut sums));
        for (place, (name, help)) in topics::SERIES.into_iter().enumerate() {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (topic, values) in &sums {
                encode_count(family.encode_family(&[("topic", &**topic)])?, values[place])?;
            }
        }
        Ok(())
    }

    fn encode_lag(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let mut sums = BTreeMap::new();
        (self.0.iter()).for_each(|core| core.group_lag.add_to(&mut sums));
        let help = "Records of a topic that follow the offsets which a group has committed.";
        let mut family = out.encode_descriptor("group_lag", help, None, MetricType::Gauge)?;
        for (labels, lag) in sums {
            family
                .encode_family(&[("group", &*labels.group), ("topic", &*labels.topic)])?
                .encode_gauge(&lag)?;
        }
        Ok(())
    }

    fn encode_requests(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let requests = self.0.iter().flat_map(|core| &core.requests);
        let requests = requests.map(|(api, histogram)| (vec![("api", *api)], histogram));
        let help = "From a request's arrival until its reply is ready.";
        encode_histograms(out, "request_duration", help, requests)?;
        let stages = self.0.iter().flat_map(|core| core.stages.iter());
        let stages =
            stages.map(|([api, stage], each)| (vec![("api", api), ("stage", stage)], each));
        let help = "The time of the requests that pass through a stage.";
        encode_histograms(out, "request_stage", help, stages)
    }
}

fn encode_count(mut series: MetricEncoder, count: u64) -> fmt::Result {
    series.encode_counter::<NoLabelSet, _, u64>(&count, None)
}

/// Those with the same labels are added up.
fn encode_histograms<'a>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    histograms: impl Iterator<Item = (Vec<(&'a str, &'a str)>, &'a Histogram)>,
) -> fmt::Result {
    let mut sums = BTreeMap::new();
    for (labels, histogram) in histograms {
        sums.entry(labels)
            .or_insert_with(Totals::new)
            .add(histogram);
    }
    let mut family =
        out.encode_descriptor(name, help, Some(&Unit::Seconds), MetricType::Histogram)?;
    for (labels, totals) in sums {
        let count = totals.count();
        if count > 0 || matches!(labels[..], [(_, api)] if ALWAYS_LISTED.contains(&api)) {
            family
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(totals.seconds, count, &totals.buckets, None)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn two_cores() -> ([Arc<CoreMetrics>; 2], Exporter) {
        let apis = ["Produce", "Fetch", "Metadata"];
        let cores = [(); 2].map(|()| Arc::new(CoreMetrics::new(&apis)));
        (cores.clone(), Exporter::new(cores.into()))
    }

    #[track_caller]
    fn assert_lines(page: &str, expected: &[&str]) {
        for line in expected {
            assert!(page.lines().any(|l| l == *line), "no {line} in\n{page}");
        }
    }

    #[test]
    fn request_durations_are_summed_over_cores() {
        let (cores, exporter) = two_cores();
        cores[0].record_request(0, Duration::from_millis(250));
        cores[1].record_request(0, Duration::from_secs(60));
        assert_lines(
            &exporter.render(),
            &[
                "# TYPE bobbin_request_duration_seconds histogram",
                r#"bobbin_request_duration_seconds_sum{api="Produce"} 60.25"#,
                r#"bobbin_request_duration_seconds_count{api="Produce"} 2"#,
                r#"bobbin_request_duration_seconds_bucket{le="0.229376",api="Produce"} 0"#,
                r#"bobbin_request_duration_seconds_bucket{le="0.262144",api="Produce"} 1"#,
                r#"bobbin_request_duration_seconds_bucket{le="33.554432",api="Produce"} 1"#,
                r#"bobbin_request_duration_seconds_bucket{le="+Inf",api="Produce"} 2"#,
            ],
        );
    }

    #[test]
    fn only_produce_and_fetch_are_listed_before_their_first_request() {
        let (cores, exporter) = two_cores();
        let page = exporter.render();
        assert!(page.contains(r#"api="Produce""#) && page.contains(r#"api="Fetch""#));
        assert!(!page.contains(r#"api="Metadata""#));
        cores[1].record_request(2, Duration::ZERO);
        assert!(exporter.render().contains(r#"api="Metadata""#));
    }

    #[test]
    fn a_group_is_listed_once_and_a_group_id_stays_text() {
        let (cores, exporter) = two_cores();
        let labels = Arc::new(crate::metrics::LagLabels {
            group: "a\"} 1\n\\".into(),
            topic: "t".into(),
        });
        cores[0].group_lag.set(vec![(labels.clone(), 9)]);
        cores[0].group_lag.set(vec![(labels.clone(), 3)]);
        cores[1].group_lag.set(vec![(labels, 4)]);
        let line = r#"bobbin_group_lag{group="a\"} 1\n\\",topic="t"} 4"#;
        assert_lines(&exporter.render(), &[line]);
    }

    #[test]
    fn counters_add_up_and_gauges_keep_the_last_value_for_each_core() {
        let (cores, exporter) = two_cores();
        for amount in [3, 4] {
            cores[1].bytes_in.add(amount);
            cores[0].connections.set(amount);
        }
        assert_lines(
            &exporter.render(),
            &[
                r#"bobbin_bytes_in_total{core="0"} 0"#,
                r#"bobbin_bytes_in_total{core="1"} 7"#,
                r#"bobbin_connections{core="0"} 4"#,
                "# EOF",
            ],
        );
    }
}
