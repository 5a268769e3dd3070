//! What `bobbin top` shows of one interval. No I/O.

use super::samples::{Histogram, Samples, Sums};
use crate::cli::output::table;

/// The tables, none with more than `most` rows. Those with none are left out.
pub fn tables(samples: &Samples, most: usize) -> Vec<String> {
    let all = [cores, requests, stages, topics, groups].map(|table| table(samples, most));
    all.into_iter()
        .filter(|text| text.lines().count() > 1)
        .collect()
}

pub fn health(samples: &Samples) -> String {
    let sum = |name| samples.sum_by(name, &[]).of(&[]);
    // Every node reports the whole cluster's.
    let offline = samples
        .sum_by("offline_partitions", &["node"])
        .0
        .into_values();
    format!(
        "partitions: {} offline, {} under-replicated; slow requests: {:.0}/s",
        offline.fold(0.0, f64::max),
        sum("under_replicated_partitions"),
        sum("slow_requests_total"),
    )
}

/// The `most` largest, in the labels' order, so that rows do not jump about.
fn largest(sums: &Sums, most: usize) -> Vec<&Vec<String>> {
    let mut all = Vec::from_iter(&sums.0);
    all.sort_by(|one, other| other.1.total_cmp(one.1));
    let mut kept = Vec::from_iter(all.into_iter().take(most).map(|(labels, _)| labels));
    kept.sort();
    kept
}

fn whole(number: f64) -> String {
    format!("{number:.0}")
}

fn megabytes(bytes: f64) -> String {
    format!("{:.1}", bytes / 1e6)
}

fn percentiles(histogram: &Histogram) -> [String; 3] {
    [0.5, 0.99, 0.999].map(|share| format!("{:.2}", histogram.quantile(share) * 1e3))
}

fn cores(samples: &Samples, most: usize) -> String {
    let [busy, bytes_in, bytes_out, connections, memory, stalls] = [
        "busy_seconds_total",
        "bytes_in_total",
        "bytes_out_total",
        "connections",
        "memory_bytes",
        "stalls_total",
    ]
    .map(|name| samples.sum_by(name, &["node", "core"]));
    let row = |core: &Vec<String>| {
        [
            core.join(" "),
            whole(100.0 * busy.of(core).min(1.0)),
            megabytes(bytes_in.of(core)),
            megabytes(bytes_out.of(core)),
            whole(connections.of(core)),
            whole(memory.of(core) / 1e6),
            whole(stalls.of(core)),
        ]
    };
    let head = [
        "core", "busy %", "MB/s in", "MB/s out", "clients", "MB", "stalls/s",
    ];
    table(head, largest(&busy, most).into_iter().map(row))
}

fn requests(samples: &Samples, most: usize) -> String {
    let histograms = samples.histograms_by("request_duration_seconds", &["api"]);
    let [rates, errors] = ["request_duration_seconds_count", "request_errors_total"]
        .map(|name| samples.sum_by(name, &["api"]));
    let row = |api: &Vec<String>| {
        let [p50, p99, p999] = percentiles(histograms.get(api)?);
        let (rate, errors) = (whole(rates.of(api)), whole(errors.of(api)));
        Some([api.concat(), rate, errors, p50, p99, p999])
    };
    let head = [
        "request", "per s", "errors/s", "p50 ms", "p99 ms", "p99.9 ms",
    ];
    table(head, largest(&rates, most).into_iter().filter_map(row))
}

fn stages(samples: &Samples, _: usize) -> String {
    let histograms = samples.histograms_by("request_stage_seconds", &["api", "stage"]);
    let row = |&stage: &&str| {
        let [p50, p99, p999] =
            percentiles(histograms.get(&["Produce", stage].map(String::from)[..])?);
        Some([stage.into(), p50, p99, p999])
    };
    let head = ["stage of Produce", "p50 ms", "p99 ms", "p99.9 ms"];
    table(head, crate::metrics::Stage::NAMES.iter().filter_map(row))
}

fn topics(samples: &Samples, most: usize) -> String {
    let [bytes_in, bytes_out, records_in, records_out] =
        ["bytes_in", "bytes_out", "messages_in", "messages_out"]
            .map(|name| samples.sum_by(&format!("topic_{name}_total"), &["topic"]));
    let both = |(topic, bytes): (&Vec<String>, &f64)| (topic.clone(), bytes + bytes_out.of(topic));
    let traffic = Sums(bytes_in.0.iter().map(both).collect());
    let row = |topic: &Vec<String>| {
        [
            topic.concat(),
            megabytes(bytes_in.of(topic)),
            megabytes(bytes_out.of(topic)),
            whole(records_in.of(topic)),
            whole(records_out.of(topic)),
        ]
    };
    let head = [
        "topic",
        "MB/s in",
        "MB/s out",
        "records/s in",
        "records/s out",
    ];
    table(head, largest(&traffic, most).into_iter().map(row))
}

fn groups(samples: &Samples, most: usize) -> String {
    let lag = samples.sum_by("group_lag", &["group", "topic"]);
    let row = |key: &Vec<String>| [key[0].clone(), key[1].clone(), whole(lag.of(key))];
    table(
        ["group", "topic", "lag"],
        largest(&lag, most).into_iter().map(row),
    )
}
