//! Counting the entries of replies that a core is building. A short request can ask for the same
//! large thing again and again, and many such requests can be under way.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Encodable, Message};

use crate::runtime::{Charge, Meter};
use crate::shard::Shard;

/// The entries that would take a reply past this size are refused.
const MAX_REPLY_BYTES: usize = 128 << 20;

/// A reply may grow to this size whatever the others take.
const SURE_BYTES: usize = 8 << 10;

pub(super) struct ReplySize {
    own: usize,
    most: usize,
    is_full: bool,
    /// All the replies of the core, this one too.
    all: Meter,
    _charge: Option<Charge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Full {
    Reply,
    /// Other replies have taken the memory for now.
    Core,
}

impl ReplySize {
    /// An entry takes several times its encoded size until the reply is built.
    pub fn new(shard: &Shard) -> Self {
        let most = MAX_REPLY_BYTES.min(shard.config.request_memory().decoded / 2);
        Self::within(most, &shard.memory.unfinished_replies)
    }

    fn within(most: usize, all: &Meter) -> Self {
        Self {
            own: 0,
            most,
            is_full: false,
            all: all.clone(),
            _charge: None,
        }
    }

    /// Whether another entry is worth making.
    pub fn check(&self) -> Result<(), Full> {
        (!self.is_full).then_some(()).ok_or(Full::Reply)
    }

    /// Call this as soon as the entry is made, before any wait.
    pub fn admit<E: Encodable + Message>(&mut self, entry: E) -> Result<E, Full> {
        let size = entry.compute_size(E::VERSIONS.max);
        let size = size.expect("the latest version has every field that is set");
        self.grow(size).map(|()| entry)
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Full> {
        self.is_full |= self.own + bytes > self.most;
        self.check()?;
        if self.own + bytes > SURE_BYTES && self.all.get() + bytes > self.most {
            return Err(Full::Core);
        }
        self.own += bytes;
        self._charge = Some(self.all.charge(self.own));
        Ok(())
    }
}

/// For a coordinator's APIs. Clients retry the second.
impl From<Full> for ResponseError {
    fn from(full: Full) -> Self {
        match full {
            Full::Reply => Self::InvalidRequest,
            Full::Core => Self::CoordinatorLoadInProgress,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_replies_share_one_limit_and_small_ones_always_pass() {
        let all = Meter::default();
        let [mut first, mut second] = [(); 2].map(|()| ReplySize::within(100_000, &all));
        assert_eq!(first.grow(99_000), Ok(()));
        assert_eq!(second.grow(SURE_BYTES), Ok(()));
        assert_eq!(second.grow(50_000), Err(Full::Core));
        assert_eq!(first.grow(2000), Err(Full::Reply));
        assert_eq!(first.check(), Err(Full::Reply));
        drop(first);
        assert_eq!(second.grow(50_000), Ok(()));
    }
}
