//! DescribeTransactions, v0.

use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::api::Context;
use crate::api::groups::ReplySize;
use crate::runtime::yield_if_due;

pub async fn handle(
    context: &Context,
    request: DescribeTransactionsRequest,
    _version: i16,
) -> DescribeTransactionsResponse {
    let (mut states, mut size) = (Vec::new(), ReplySize::default());
    for id in request.transactional_ids {
        let described = context.shard.inspect_transaction(&id, |all| {
            size.check()?;
            size.admit(all.describe(&id)?)
        });
        let refused = |error: kafka_protocol::ResponseError| {
            TransactionState::default().with_error_code(error.code())
        };
        let state = described.await.unwrap_or_else(refused);
        states.push(state.with_transactional_id(id));
        yield_if_due().await;
    }
    DescribeTransactionsResponse::default().with_transaction_states(states)
}
