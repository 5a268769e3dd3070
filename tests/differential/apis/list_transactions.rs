//! ListTransactions and DescribeTransactions.

use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest,
    ListTransactionsResponse,
};

use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for DescribeTransactionsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for state in (self.transaction_states.iter_mut()).filter(|state| state.error_code == 0) {
            aliases.producer_id(&mut state.producer_id.0);
            aliases.clock(&mut state.transaction_start_time_ms);
            (state.topics.iter_mut()).for_each(|topic| topic.partitions.sort());
        }
    }
}

impl Normalise for ListTransactionsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.unknown_state_filters.sort();
        (self.transaction_states).sort_by_key(|state| state.transactional_id.clone());
        for state in &mut self.transaction_states {
            aliases.producer_id(&mut state.producer_id.0);
        }
    }
}

#[test]
fn each_state_is_described_and_listed_by_every_filter() {
    compare("list-transactions", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let mut writers = vec![s.writer("empty")];
        writers.extend(["open", "committed", "aborted"].map(|name| s.open_writer(name, &topic)));
        s.call(3, &writers[1].add(3, &topic.name, &[1]));
        s.finish(5, &writers[2], true);
        s.finish(4, &writers[3], false);
        let mut ids = Vec::from_iter(writers.iter().map(|writer| writer.id.clone()));
        ids.extend([s.name("unknown").0, text("")].map(Into::into));
        let describe = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        s.step("each state", 0, &describe);

        // Other stories have transactions too.
        let ours = writers.iter().map(|writer| writer.producer.id.0.into());
        let all = ListTransactionsRequest::default().with_producer_id_filters(ours.collect());
        for v in versions::<ListTransactionsRequest>() {
            s.step("by producer", v, &all);
            for states in [&["Ongoing", "Empty", "Dead"][..], &["ongoing", "Open"]] {
                let filters = states.iter().map(|state| text(state)).collect();
                s.step(states[0], v, &all.clone().with_state_filters(filters));
            }
            if v >= 1 {
                s.step("long ones", v, &all.clone().with_duration_filter(3_600_000));
            }
            for pattern in ["", ".*-(open|aborted)", "open", "("]
                .iter()
                .filter(|_| v >= 2)
            {
                let request = all
                    .clone()
                    .with_transactional_id_pattern(Some(text(pattern)));
                s.step(&format!("the pattern {pattern}"), v, &request);
            }
        }
    });
}
