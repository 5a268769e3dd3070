//! A leader's connection to one follower's core: it takes requests and reports, and sends what the
//! streams have queued.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;

use futures_lite::future::or;
use serde::Serialize;

use super::outflow::{Lanes, Outflow};
use super::{Broken, Silence};
use crate::model::PartitionId;
use crate::partition::{Feed, Partition};
use crate::peer::{self, Caller, Position, Progress, Stop, StreamId, ToFollower, ToLeader};
use crate::protocol::TopicRef;
use crate::runtime::{self, Frames, Piece, Pool, Signal, Slice, Socket};
use crate::security::Identity;
use crate::shard::Shard;

/// Shorter records are copied beside their header, which is cheaper than another vector.
const MAX_COPIED_BYTES: usize = 1024;

/// With this much to say besides records, the follower's further requests wait.
const MAX_OUTBOX_BYTES: usize = 1 << 20;

pub(super) struct Outlet {
    pub shard: Rc<Shard>,
    pub caller: Caller,
    pub streams: RefCell<BTreeMap<StreamId, Rc<Outflow>>>,
    pub lanes: Lanes,
    outbox: RefCell<Outbox>,
    last_id: Cell<Option<StreamId>>,
    silence: Silence,
    /// There is something to send, more credit, or room in the outbox.
    pub work: Signal,
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    /// Each goes before the byte at its position.
    inserts: Vec<(usize, Piece)>,
}

impl Shard {
    /// Takes over a connection whose next frame is a follower's greeting.
    pub async fn serve_follower(
        self: &Rc<Self>,
        socket: &Socket,
        mut frames: Frames<'_>,
        listener: &str,
        identity: &Identity,
    ) -> Result<Infallible, Broken> {
        let caller = self
            .admit_peer(socket, &mut frames, listener, identity)
            .await?;
        let outlet = Rc::new(Outlet {
            shard: self.clone(),
            caller,
            streams: RefCell::default(),
            lanes: Lanes::default(),
            outbox: RefCell::default(),
            last_id: Cell::new(None),
            silence: Silence::default(),
            work: Signal::default(),
        });
        let limit = self.config.broker_session_timeout;
        let pings = outlet
            .silence
            .outlast(limit, || outlet.say(&ToFollower::Ping));
        let talk = or(outlet.receive(socket, frames), outlet.send(socket));
        let rest = or(outlet.read_behind(), async { Err(pings.await) });
        let outcome = or(talk, rest).await;
        let silent_since = runtime::now() - outlet.silence.length();
        let streams: Vec<_> = outlet.streams.borrow().values().cloned().collect();
        streams.iter().for_each(|stream| stream.leave(silent_since));
        outlet.lanes.clear();
        outcome
    }
}

impl Outlet {
    pub fn say(&self, message: &impl Serialize) {
        peer::encode(&mut self.outbox.borrow_mut().bytes, message, 0);
        self.work.notify();
    }

    pub fn say_stop(&self, id: StreamId, stop: Stop, partition: &Partition) {
        let message = ToFollower::Stop(id, stop);
        let Stop::StartOver(start) = stop else {
            return self.say(&message);
        };
        let producers = partition.log().producers().before(start);
        self.say(&(message, producers));
    }

    pub fn say_with(&self, message: &ToFollower, records: &mut Vec<Piece>) {
        let Outbox { bytes, inserts } = &mut *self.outbox.borrow_mut();
        peer::encode(bytes, message, records.iter().map(Piece::size).sum());
        for piece in records.drain(..) {
            match piece {
                Piece::Memory(slice) if slice.len() <= MAX_COPIED_BYTES => {
                    bytes.extend_from_slice(&slice);
                }
                piece => inserts.push((bytes.len(), piece)),
            }
        }
    }

    async fn receive(
        self: &Rc<Self>,
        socket: &Socket,
        mut frames: Frames<'_>,
    ) -> Result<Infallible, Broken> {
        loop {
            self.shard.catch_up();
            while let Some(frame) = frames.frame()? {
                let message = peer::decode(frame)?.0;
                frames.advance(frame.len());
                self.take(message)?;
                if let ToLeader::Follow(..) = message {
                    let has_room = || self.outbox.borrow().bytes.len() < MAX_OUTBOX_BYTES;
                    self.work.until(has_room).await;
                    runtime::yield_if_due().await;
                }
            }
            frames.make_room().await?;
            if !frames.fill(socket).await? {
                return Err(Broken::Closed);
            }
            self.silence.reset();
        }
    }

    fn take(self: &Rc<Self>, message: ToLeader) -> Result<(), Broken> {
        let stream = |id| self.streams.borrow().get(&id).cloned();
        match message {
            ToLeader::Ping => {}
            ToLeader::Credit(pace, bytes) => self.lanes.credit(pace, bytes),
            ToLeader::Follow(id, ..) if self.last_id.replace(Some(id)) >= Some(id) => {
                return Err(Broken::Refused("it used a stream's id again".into()));
            }
            ToLeader::Follow(id, partition, position, progress) => match self.find(partition) {
                Some(partition) => self.attach(id, partition, position, progress),
                None => self.say(&ToFollower::Stop(id, Stop::NotNow)),
            },
            ToLeader::Report(id, progress) => {
                if let Some(stream) = stream(id) {
                    stream.partition.report(self.caller.node, progress);
                }
            }
            ToLeader::Damaged(id, offset) => {
                if let Some(stream) = stream(id) {
                    stream.suspect(offset);
                }
            }
            ToLeader::Leave(id) => {
                if let Some(stream) = stream(id) {
                    stream.leave(runtime::now());
                }
            }
        }
        Ok(())
    }

    fn find(&self, partition: PartitionId) -> Option<Rc<Partition>> {
        let registered = self.shard.image().node(self.caller.node)?.incarnation;
        let topic = self.shard.topic(TopicRef::Id(partition.topic)).ok()?;
        (topic.open(partition.index)).filter(|_| registered == self.caller.incarnation)
    }

    fn attach(
        self: &Rc<Self>,
        id: StreamId,
        partition: Rc<Partition>,
        position: Position,
        progress: Progress,
    ) {
        let follower = (self.caller.node, self.caller.incarnation);
        let stream = Outflow::new(self.clone(), id, partition.clone(), position.end);
        if let Err(stop) = partition.attach(follower, position, progress, stream.clone()) {
            return self.say_stop(id, stop, &partition);
        }
        self.streams.borrow_mut().insert(id, stream.clone());
        stream.stir();
    }

    /// Sends all that a turn has appended with one write, beside the journal's.
    async fn send(&self, socket: &Socket) -> Result<Infallible, Broken> {
        let has_news = || !self.outbox.borrow().bytes.is_empty();
        loop {
            self.work
                .until(|| has_news() || self.lanes.has_live_work())
                .await;
            runtime::end_of_turn().await;
            self.read_live();
            if has_news() {
                let pieces = self.outbox.borrow_mut().take(&self.shard.memory.pool);
                socket.send_pieces(pieces).await?;
                self.work.notify();
            }
        }
    }
}

impl Outbox {
    fn take(&mut self, pool: &Pool) -> Vec<Piece> {
        let framing = pool.take(self.bytes.len());
        framing.append(&self.bytes);
        self.bytes.clear();
        let (mut framing, mut framed) = (Slice::from(framing), 0);
        let mut pieces = Vec::with_capacity(2 * self.inserts.len() + 1);
        for (at, piece) in self.inserts.drain(..) {
            pieces.extend((at > framed).then(|| Piece::Memory(framing.split_to(at - framed))));
            pieces.push(piece);
            framed = at;
        }
        pieces.extend((!framing.is_empty()).then_some(Piece::Memory(framing)));
        pieces
    }
}
