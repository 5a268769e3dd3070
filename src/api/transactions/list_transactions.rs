//! ListTransactions, v0 to v2. Each core lists the ids that it coordinates.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use crate::api::Context;
use crate::model::Timestamp;
use crate::transaction::Filter;

pub async fn handle(
    context: &Context,
    request: ListTransactionsRequest,
    _version: i16,
) -> ListTransactionsResponse {
    let refused =
        |error: ResponseError| ListTransactionsResponse::default().with_error_code(error.code());
    list(context, request).await.unwrap_or_else(refused)
}

async fn list(
    context: &Context,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ResponseError> {
    // Compiling its pattern can take long.
    let filter = context.off_core.run(async { Filter::new(request) }).await?;
    let (mut states, now) = (Vec::new(), Timestamp::now());
    let listed = (context.shard).inspect_transactions(|all| states.extend(all.list(&filter, now)));
    listed.await?;
    Ok(ListTransactionsResponse::default()
        .with_transaction_states(states)
        .with_unknown_state_filters(filter.unknown_states))
}
