//! Changing quotas. An entity takes all its changes or none.

use serde::{Deserialize, Serialize};

use super::{Decider, Decision};
use crate::metadata::{QuotaEntity, QuotaKind, Rate, Record};

/// With this many entities that have quotas, a further one is refused.
const MAX_ENTITIES: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    /// `None` removes the quota.
    pub rates: Vec<(QuotaKind, Option<Rate>)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{MAX_ENTITIES} entities have quotas already; remove those of one, or set a default.")]
pub struct TooManyQuotas;

impl Decider<'_> {
    pub fn alter_quotas(
        &self,
        changes: Vec<QuotaChange>,
    ) -> Decision<Vec<Result<(), TooManyQuotas>>> {
        let mut draft = self.draft();
        let alter = |QuotaChange { entity, rates }| {
            let quotas = draft.image.quotas();
            let before = quotas.get(&entity).cloned().unwrap_or_default();
            let mut after = before.clone();
            for (kind, rate) in rates {
                match rate {
                    Some(rate) => after.insert(kind, rate),
                    None => after.remove(&kind),
                };
            }
            if after != before {
                if before.is_empty() && quotas.iter().len() >= MAX_ENTITIES {
                    return Err(TooManyQuotas);
                }
                draft.add(Record::Quotas(entity, after));
            }
            Ok(())
        };
        let reply = changes.into_iter().map(alter).collect();
        draft.finish(reply)
    }
}
