//! What is known of each listener's certificate. Only the task that reloads it writes this.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::{Counter, Gauge};

#[derive(Debug, Default)]
pub struct TlsMetrics {
    listener: String,
    /// Zero without a certificate.
    pub expiry: Gauge,
    pub reload_failing: Gauge,
    pub reloads: Counter,
}

impl TlsMetrics {
    pub fn new(listener: &str) -> Self {
        Self {
            listener: listener.into(),
            ..Self::default()
        }
    }

    fn labels(&self) -> [(&str, &str); 1] {
        [("listener", &self.listener)]
    }
}

#[derive(Debug)]
pub(super) struct TlsCollector(pub Vec<Arc<TlsMetrics>>);

impl Collector for TlsCollector {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let name = "tls_certificate_expiry_timestamp_seconds";
        let help = "When the first certificate of the listener's chain expires.";
        let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for own in self.0.iter().filter(|own| own.expiry.get() > 0) {
            (family.encode_family(&own.labels())?).encode_gauge(&own.expiry.get())?;
        }
        let help = "1 while the listener's stores have changed and cannot be used.";
        let mut family =
            out.encode_descriptor("tls_reload_failing", help, None, MetricType::Gauge)?;
        for own in &self.0 {
            (family.encode_family(&own.labels())?).encode_gauge(&own.reload_failing.get())?;
        }
        let help = "Times that the listener has taken up changed stores.";
        let mut family = out.encode_descriptor("tls_reloads", help, None, MetricType::Counter)?;
        for own in &self.0 {
            (family.encode_family(&own.labels())?)
                .encode_counter::<NoLabelSet, _, u64>(&own.reloads.get(), None)?;
        }
        Ok(())
    }
}
