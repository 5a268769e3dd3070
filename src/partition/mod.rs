//! A replica on this core: what it accepts as a leader or a follower, and what it tells readers.

mod acks;
mod append;
mod cleaning;
mod follower;
mod followers;
mod heavy;
mod leader;
mod offsets;
mod role;
mod sequence;
mod settings;
mod transactions;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

pub use acks::{Acks, Declined, Receipt};
pub use append::{AppendError, Appended};
pub use cleaning::DeleteError;
pub use follower::CopyError;
pub use offsets::{EpochEnd, EpochMismatch, Located, Query};
use role::Role;
pub use role::{Feed, Home, Term};
pub use sequence::SequenceError;
pub use settings::{Settings, compaction_policy, retention_policy};
pub use transactions::{Permit, TransactionError};

use crate::metadata::{self, Replica};
use crate::model::{LeaderEpoch, Offset, PartitionId};
use crate::runtime::{Piece, Signal};
use crate::storage::{AppendPolicy, Found, Log, Store, Unavailable, Want};

pub struct Partition {
    pub id: PartitionId,
    pub place: Replica,
    this: Weak<Self>,
    home: Rc<Home>,
    store: Rc<Store>,
    log: Rc<Log>,
    settings: Cell<Settings>,
    metadata: RefCell<Arc<metadata::Partition>>,
    role: RefCell<Role>,
    /// The epoch of the role.
    epoch: Cell<LeaderEpoch>,
    term: Cell<Option<Term>>,
    is_replicated: Cell<bool>,
    /// Compaction has passed this on the other replicas, so tombstones before it may go.
    cleaned_by_all: Cell<Offset>,
    /// It is in [`Home::restless`].
    is_restless: Cell<bool>,
    is_damaged: Cell<bool>,
    changed: Signal,
}

impl Partition {
    /// `metadata` has a replica on this node.
    pub fn new(
        home: Rc<Home>,
        (store, log): (Rc<Store>, Rc<Log>),
        (id, metadata): (PartitionId, Arc<metadata::Partition>),
        settings: Settings,
    ) -> Rc<Self> {
        let place = *metadata.replica_on(home.config.node_id).expect("a replica");
        let partition = Rc::new_cyclic(|this| Self {
            id,
            place,
            this: this.clone(),
            home,
            store,
            log,
            settings: Cell::new(settings),
            metadata: RefCell::new(metadata),
            role: RefCell::new(Role::Follower(None)),
            epoch: Cell::new(LeaderEpoch::NONE),
            term: Cell::new(None),
            is_replicated: Cell::new(false),
            cleaned_by_all: Cell::new(Offset(0)),
            is_restless: Cell::new(false),
            is_damaged: Cell::new(false),
            changed: Signal::default(),
        });
        partition.take_role();
        partition
    }

    pub fn configure(&self, settings: Settings) {
        self.settings.set(settings);
    }

    /// For a copy in another directory, which is not worth a part of the reserve there.
    pub fn append_policy(&self) -> AppendPolicy {
        AppendPolicy {
            is_essential: false,
            ..self.settings.get().policy
        }
    }

    pub fn store(&self) -> &Rc<Store> {
        &self.store
    }

    pub fn log(&self) -> &Rc<Log> {
        &self.log
    }

    pub fn high_watermark(&self) -> Offset {
        self.log.high_watermark()
    }

    /// Whole batches, at least one, and the offset that follows them.
    pub async fn read_bytes(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<(Vec<u8>, Offset), Unavailable> {
        self.store.read_bytes(&self.log, offset, max_bytes).await
    }

    /// Whether the batch that holds `offset` can be read, and has its checksum.
    pub async fn is_whole_at(&self, offset: Offset) -> bool {
        match self.read_bytes(offset, 0).await {
            Ok((batch, _)) => batch.is_empty() || crate::batch::verify(&batch).is_ok(),
            Err(cause) => !matches!(cause, Unavailable::Unreadable | Unavailable::Lost),
        }
    }

    pub async fn read(&self, want: Want, pieces: &mut Vec<Piece>) -> Result<Found, Unavailable> {
        self.store.read(&self.log, want, pieces).await
    }

    /// Reads from memory, if that has the offset, also what is not flushed yet.
    pub fn read_recent(&self, want: Want, pieces: &mut Vec<Piece>) -> Option<Found> {
        self.store.read_recent(&self.log, want, pieces)
    }
}
