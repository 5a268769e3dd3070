//! DescribeCluster.

use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::metadata;
use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for DescribeClusterResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.error_message = None;
        aliases.cluster_id(&mut self.cluster_id);
        for broker in &mut self.brokers {
            aliases.port(&mut broker.port);
            // A listed difference, which one step pins.
            broker.rack = None;
        }
    }
}

#[test]
fn the_cluster_is_the_one_that_metadata_names() {
    compare("describe-cluster", |s| {
        s.step("metadata", 12, &metadata::request(&[]));
        let plain = DescribeClusterRequest::default;
        let rack = s.call(0, &plain()).brokers.remove(0).rack;
        s.note("the rack of a node without broker.rack", rack);
        for v in versions::<DescribeClusterRequest>() {
            s.step("brokers", v, &plain());
            let request = plain().with_include_cluster_authorized_operations(true);
            s.step("authorized operations", v, &request);
            if v >= 1 {
                s.step("controllers", v, &plain().with_endpoint_type(2));
                s.step(
                    "an unknown endpoint type",
                    v,
                    &plain().with_endpoint_type(9),
                );
            }
            if v >= 2 {
                s.step("fenced too", v, &plain().with_include_fenced_brokers(true));
            }
        }
    });
}
