//! Replies that tell of an error. The lock is held only to count one, or to copy the counts.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use parking_lot::Mutex;

/// By the API's key and the error's code, of which there are only so many.
#[derive(Debug, Default)]
pub struct Errors(Mutex<BTreeMap<(i16, i16), u64>>);

impl Errors {
    #[inline]
    pub fn count(&self, api: ApiKey, code: Option<i16>) {
        if let Some(code) = code {
            *self.0.lock().entry((api as i16, code)).or_default() += 1;
        }
    }

    pub(super) fn add_to(&self, sums: &mut BTreeMap<(String, String), u64>) {
        let counts = self.0.lock().clone();
        for ((api, code), count) in counts {
            let api = ApiKey::try_from(api).expect("it was one");
            let error = ResponseError::try_from_code(code).expect("it is not 0");
            *sums
                .entry((format!("{api:?}"), format!("{error:?}")))
                .or_default() += count;
        }
    }
}
