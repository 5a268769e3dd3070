//! DescribeTransactions, v0.

use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::api::Context;
use crate::api::access::Access;
use crate::api::reply_size::ReplySize;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    context: &Context,
    access: &Access,
    request: DescribeTransactionsRequest,
    _version: i16,
) -> DescribeTransactionsResponse {
    let (mut states, mut size) = (Vec::new(), ReplySize::new(&context.shard));
    for id in request.transactional_ids {
        let described = async {
            access.require(Operation::Describe, Resource::TransactionalId(&id))?;
            let inspected = context.shard.inspect_transaction(&id, |all| {
                size.check()?;
                Ok(size.admit(all.describe(&id)?)?)
            });
            inspected.await
        };
        let refused = |error: kafka_protocol::ResponseError| {
            TransactionState::default().with_error_code(error.code())
        };
        let mut state = described.await.unwrap_or_else(refused);
        (state.topics).retain(|t| access.allows(Operation::Describe, Resource::Topic(&t.topic)));
        states.push(state.with_transactional_id(id));
        yield_if_due().await;
    }
    DescribeTransactionsResponse::default().with_transaction_states(states)
}
