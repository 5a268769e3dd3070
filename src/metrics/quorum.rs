//! What the controller's thread knows of the quorum. Only that thread writes it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::{Counter, Gauge};

#[derive(Debug, Default)]
pub struct QuorumMetrics {
    pub is_controller: Gauge,
    pub has_controller: Gauge,
    pub term: Gauge,
    pub voters: Gauge,
    pub applied: Gauge,
    pub controller_changes: Counter,
    pub sessions_lost: Counter,
    pub failed_logins: Counter,
}

#[derive(Debug)]
pub(super) struct QuorumCollector(pub Arc<QuorumMetrics>);

impl Collector for QuorumCollector {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let own = &*self.0;
        #[rustfmt::skip]
        let gauges = [
            ("quorum_is_controller", "1 while this node is the active controller.", &own.is_controller),
            ("quorum_has_controller", "1 while a controller answers its heartbeats.", &own.has_controller),
            ("quorum_term", "The quorum's term, which every election raises.", &own.term),
            ("quorum_voters", "Voters of the quorum.", &own.voters),
            ("quorum_applied_entries", "Entries of the metadata log in this node's image.", &own.applied),
        ];
        #[rustfmt::skip]
        let counters = [
            ("quorum_controller_changes", "Times that another node became the controller.", &own.controller_changes),
            ("quorum_sessions_lost", "Active nodes that this node found dead or silent.", &own.sessions_lost),
            ("quorum_failed_logins", "SASL logins that have failed on the controller listener.", &own.failed_logins),
        ];
        for (name, help, gauge) in gauges {
            let mut series = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.encode_gauge(&gauge.get())?;
        }
        for (name, help, counter) in counters {
            let mut series = out.encode_descriptor(name, help, None, MetricType::Counter)?;
            series.encode_counter::<NoLabelSet, _, u64>(&counter.get(), None)?;
        }
        Ok(())
    }
}
