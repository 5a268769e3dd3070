//! Raft's state machine: applies committed changes to the image, publishes it, and keeps its
//! snapshot.
//!
//! Lives on the controller's thread; snapshots are encoded and written on its blocking pool.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, StoredMembership};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::file::{FileError, FrameFile, Place};
use super::{Types, off_thread};
use crate::controller::feed::Feed;
use crate::metadata::{Change, Image, Misfit};

/// An image and the place in the log that it reflects.
#[derive(Clone, Default)]
struct State {
    applied: Option<LogIdOf<Types>>,
    membership: StoredMembershipOf<Types>,
    image: Arc<Image>,
}

/// The one frame of the snapshot file.
#[derive(Serialize, Deserialize)]
struct Stored {
    applied: Option<LogIdOf<Types>>,
    membership: StoredMembershipOf<Types>,
    records: Change,
}

impl State {
    fn apply(&mut self, change: Change) -> Result<(), Misfit> {
        Arc::make_mut(&mut self.image).apply_change(change)
    }

    fn read(place: &Place) -> Result<Option<Self>, FileError> {
        let frames = FrameFile::open::<Stored>(place)?;
        let Some(stored) = frames.and_then(|(_, mut frames)| frames.pop()) else {
            return Ok(None);
        };
        let mut state = Self {
            applied: stored.applied,
            membership: stored.membership,
            image: Arc::default(),
        };
        state
            .apply(stored.records)
            .map_err(|_| FileError::Damaged {
                path: place.path.clone(),
                position: 0,
                what: "its records contradict each other",
            })?;
        Ok(Some(state))
    }

    fn write(self, place: &Place) -> Result<(), FileError> {
        let stored = Stored {
            applied: self.applied,
            membership: self.membership,
            records: Change::new(self.image.to_records()),
        };
        FrameFile::replace(place, &[stored]).map(drop)
    }

    fn into_snapshot(self) -> SnapshotOf<Types, Arc<Image>> {
        openraft::Snapshot {
            meta: openraft::SnapshotMeta {
                last_log_id: self.applied,
                last_membership: self.membership,
            },
            snapshot: self.image,
        }
    }
}

/// A clone is frozen at its point of the log, and so serves as the builder of a snapshot.
#[derive(Clone)]
pub struct Machine {
    state: State,
    feed: Feed,
    place: Place,
    /// What the snapshot file holds. Locked while the file is replaced.
    saved: Arc<Mutex<Option<State>>>,
}

impl Machine {
    /// Starts from the snapshot at `place`, if there is one. Blocks.
    pub fn open(place: Place, feed: Feed) -> Result<Self, FileError> {
        let saved = State::read(&place)?;
        let machine = Self {
            state: saved.clone().unwrap_or_default(),
            feed,
            place,
            saved: Arc::new(Mutex::new(saved)),
        };
        machine.publish();
        Ok(machine)
    }

    pub fn applied(&self) -> Option<LogIdOf<Types>> {
        self.state.applied
    }

    fn publish(&self) {
        self.feed
            .publish(&self.state.image, self.state.applied.next_index());
    }

    async fn save(&self) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        // A slow builder must not replace a later snapshot that the leader sent meanwhile.
        if saved
            .as_ref()
            .is_some_and(|saved| saved.applied > self.state.applied)
        {
            return Ok(());
        }
        let (state, place) = (self.state.clone(), self.place.clone());
        off_thread(move || state.write(&place)).await?;
        *saved = Some(self.state.clone());
        Ok(())
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Arc<Image>;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Arc<Image>>> {
        self.save().await?;
        Ok(self.state.clone().into_snapshot())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<Image>;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.state.applied, self.state.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut writers = Vec::new();
        while let Some(next) = entries.next().await {
            let (entry, writer) = next?;
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(change) => {
                    self.state.apply(change).map_err(io::Error::other)?
                }
                EntryPayload::Membership(members) => {
                    self.state.membership = StoredMembership::new(Some(entry.log_id), members);
                }
            }
            self.state.applied = Some(entry.log_id);
            writers.extend(writer);
        }
        // In this order, so that whoever hears of its write finds it in the image.
        self.publish();
        writers.into_iter().for_each(|writer| writer.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        image: Arc<Image>,
    ) -> io::Result<()> {
        self.state = State {
            applied: meta.last_log_id,
            membership: meta.last_membership.clone(),
            image,
        };
        self.save().await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Arc<Image>>>> {
        Ok(self.saved.lock().await.clone().map(State::into_snapshot))
    }
}
