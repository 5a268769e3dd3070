//! ListTransactions, v0 to v2. Each core lists the ids that it coordinates.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use crate::api::Context;
use crate::api::access::Access;
use crate::model::Timestamp;
use crate::security::acl::{Operation, Resource};
use crate::transaction::Filter;

pub async fn handle(
    context: &Context,
    access: &Access,
    request: ListTransactionsRequest,
    _version: i16,
) -> ListTransactionsResponse {
    let refused =
        |error: ResponseError| ListTransactionsResponse::default().with_error_code(error.code());
    list(context, access, request).await.unwrap_or_else(refused)
}

async fn list(
    context: &Context,
    access: &Access,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ResponseError> {
    // Compiling its pattern can take long.
    let filter = context.off_core.run(async { Filter::new(request) }).await?;
    let (mut states, now) = (Vec::new(), Timestamp::now());
    let is_visible = |id: &str| access.allows(Operation::Describe, Resource::TransactionalId(id));
    let listed = context.shard.inspect_transactions(|all| {
        states.extend((all.list(&filter, now)).filter(|state| is_visible(&state.transactional_id)))
    });
    listed.await?;
    Ok(ListTransactionsResponse::default()
        .with_transaction_states(states)
        .with_unknown_state_filters(filter.unknown_states))
}
