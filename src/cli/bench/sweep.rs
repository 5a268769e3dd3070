//! A series of end-to-end runs at rising rates.

use std::{fmt, rc::Rc};

use anyhow::{Context, ensure};
use indicatif::HumanCount;
use serde::Serialize;

use super::{
    Output,
    cluster::Cluster,
    options::{Run, Sweep},
    plot::{self, Curve},
    progress::Progress,
    report::Report,
};
use crate::cli::{
    access::Access,
    output::{print, remark, table},
};

/// Rises when a field of the JSON goes away or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

/// Of the top rate. They lie closer together where latency bends upward.
const SHARES: [f64; 7] = [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0];

/// A warm-up ends early once it has written this part of a step's records.
const WARM_UP_PART: u64 = 4;

/// About what a batch spends on a record beside its key and value, and on itself.
const RECORD_FRAMING_BYTES: u64 = 10;
const BATCH_FRAMING_BYTES: u64 = crate::batch::HEADER_BYTES as u64;

#[derive(Serialize)]
struct Results {
    version: u32,
    /// The run without a rate, unless the rates were given.
    top: Option<Report>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    rate: u32,
    #[serde(flatten)]
    report: Report,
}

impl Sweep {
    pub async fn run(&self, access: &Access) -> anyhow::Result<()> {
        let common = &self.e2e.common;
        ensure!(
            self.e2e.produce.rate.is_none(),
            "a sweep has several rates; name them with --rates"
        );
        Run::E2e(self.e2e.clone()).check()?;
        let json = Output::create(common.json.as_deref())?;
        let picture = Output::create(self.plot.as_deref())?;
        let cluster = Rc::new(Cluster::connect(access)?);
        let owns_topic = cluster.find_topic(&common.topic)?.is_none();
        if !owns_topic {
            remark(format!(
                "warning: topic {:?} exists, so it keeps the records of every step",
                common.topic
            ));
        }

        let mut results = Results {
            version: FORMAT_VERSION,
            top: None,
            steps: Vec::new(),
        };
        let mut rates = self.rates.clone();
        if rates.is_empty() {
            remark("finding the top rate");
            let top = self.step(None, &cluster, owns_topic).await?;
            let rate = top.end_to_end_rate();
            ensure!(rate >= 1.0, "no record got through; raise --duration");
            rates.extend(SHARES.map(|share| (share * rate).ceil() as u32));
            results.top = Some(top);
        }
        for (number, &rate) in (1..).zip(&rates) {
            let (count, shown) = (rates.len(), HumanCount(rate.into()));
            remark(format!("step {number} of {count}: {shown} records/s"));
            let report = self.step(Some(rate), &cluster, owns_topic).await?;
            results.steps.push(Step { rate, report });
        }

        json.write_json(&results)?;
        let curve = Curve::parse(&common.topic, &serde_json::to_string(&results)?)?;
        picture.write(&plot::draw(&[curve])?)?;
        print(results.to_string())?;
        if common.delete_topic && !owns_topic {
            cluster.admin.delete_topic(&common.topic).wait()?;
        }
        Ok(())
    }

    /// A topic of the sweep's own is made for the step, and deleted however that ends.
    async fn step(
        &self,
        rate: Option<u32>,
        cluster: &Rc<Cluster>,
        owns_topic: bool,
    ) -> anyhow::Result<Report> {
        let (mut e2e, records) = (self.e2e.clone(), self.records_per_step());
        let mut timing = Run::E2e(e2e.clone()).timing();
        timing.warm_up.records = Some(records / WARM_UP_PART);
        (e2e.produce.rate, e2e.produce.records) = (rate, Some(records));
        let report = (Run::E2e(e2e).measure(cluster, &timing, &mut Progress::new())).await;
        let topic = &self.e2e.common.topic;
        let deleted = owns_topic.then(|| cluster.delete_topic(topic)).transpose();
        let report = report?;
        deleted.context("cannot clean up after a step")?;
        Ok(report)
    }

    fn records_per_step(&self) -> u64 {
        let produce = &self.e2e.produce;
        let record = u64::from(produce.record_size + produce.key_size) + RECORD_FRAMING_BYTES;
        let room = u64::from(produce.batch_size).saturating_sub(BATCH_FRAMING_BYTES);
        let per_batch = (room / record).max(1);
        let batches = (self.step_bytes / (per_batch * record + BATCH_FRAMING_BYTES)).max(1);
        (batches * per_batch).min(produce.records.unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let top = self.top.iter().map(|top| ("top".to_owned(), top));
        let steps = (self.steps.iter()).map(|step| (step.rate.to_string(), &step.report));
        let rows = top.chain(steps).filter_map(|(rate, report)| {
            let (produce, whole) = (report.produce.as_ref()?, report.end_to_end_ms.as_ref()?);
            let (acks, ms) = (&produce.latency_ms, |value: f64| format!("{value:.3}"));
            Some([
                rate,
                format!("{:.0}", produce.records_per_second),
                format!("{:.1}", produce.megabytes_per_second),
                ms(acks.p50),
                ms(acks.p99),
                ms(acks.p99_9),
                ms(whole.p50),
                ms(whole.p99),
                ms(whole.p99_9),
                format!("{:.0}%", report.window.client_percent()),
            ])
        });
        let head = [
            "rate",
            "records/s",
            "MB/s",
            "produce p50",
            "p99",
            "p99.9",
            "e2e p50",
            "p99",
            "p99.9",
            "client CPU",
        ];
        writeln!(f, "{}latencies are in ms", table(head, rows))
    }
}
