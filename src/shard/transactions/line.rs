//! Calls between nodes. A core has one connection to each broker that it calls; the calls of a turn
//! share a write, and none waits for another's answer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use serde::Serialize;
use tokio::sync::oneshot;

use super::calls::Answer;
use crate::model::BrokerId;
use crate::peer::{self, Call, Codes, ToFollower};
use crate::runtime::{self, Frames, Signal, Socket};
use crate::security::Identity;
use crate::shard::{Broken, Shard};

/// With this many calls of a connection under way, or this much of their answers unsent, it is no
/// longer read.
const MAX_CALLS: usize = 4096;
const MAX_UNSENT_BYTES: usize = 1 << 20;

/// An answer may have a batch, which is as large as the other node's settings allow.
const MAX_FRAME_BYTES: usize = i32::MAX as usize;

pub(super) type Lines = RefCell<BTreeMap<BrokerId, Rc<Line>>>;

#[derive(Default)]
pub(super) struct Line {
    out: Outbox,
    /// How many calls there have been, and how many answers.
    serial: Cell<u64>,
    answers: Cell<u64>,
    waiting: RefCell<BTreeMap<u64, oneshot::Sender<Answer>>>,
    is_silent: Cell<bool>,
}

#[derive(Default)]
struct Outbox {
    bytes: RefCell<Vec<u8>>,
    changed: Signal,
}

impl Outbox {
    fn say(&self, message: &impl Serialize, batches: &[u8]) {
        let bytes = &mut *self.bytes.borrow_mut();
        peer::encode(bytes, message, batches.len());
        bytes.extend_from_slice(batches);
        self.changed.notify();
    }

    async fn send(&self, socket: &Socket) -> Result<Infallible, Broken> {
        let mut spare = Vec::new();
        loop {
            self.changed.until(|| !self.bytes.borrow().is_empty()).await;
            runtime::end_of_turn().await;
            spare = socket.send(self.bytes.replace(spare)).await?;
            self.changed.notify();
        }
    }
}

impl Shard {
    pub(in crate::shard) async fn call_node(&self, to: BrokerId, call: &Call) -> Option<Answer> {
        let line = self.line_to(to)?;
        let number = line.serial.replace(line.serial.get() + 1);
        let (answers, (sender, codes)) = (line.answers.get(), oneshot::channel());
        line.waiting.borrow_mut().insert(number, sender);
        line.out.say(&(number, call), &[]);
        // The other end gives up sooner, and says so.
        let limit = self.config.broker_session_timeout * 5 / 4;
        let Some(codes) = runtime::timeout(limit, codes).await else {
            line.is_silent.set(line.answers.get() == answers);
            line.out.changed.notify();
            return None;
        };
        codes.ok()
    }

    fn line_to(&self, to: BrokerId) -> Option<Rc<Line>> {
        let (shard, mut lines) = (self.this.upgrade()?, self.transactions.lines.borrow_mut());
        let line = lines.entry(to).or_insert_with(|| {
            let line = Rc::<Line>::default();
            runtime::spawn(shard.keep_line(to, line.clone()));
            line
        });
        Some(line.clone())
    }

    async fn keep_line(self: Rc<Self>, to: BrokerId, line: Rc<Line>) {
        let silence = async {
            line.out.changed.until(|| line.is_silent.get()).await;
            Err(Broken::Silent)
        };
        let talk = async {
            let socket = self.greet(to, peer::CALLS_KEY).await?;
            or(self.take_answers(&line, &socket), line.out.send(&socket)).await
        };
        let Err(cause) = or(silence, talk).await;
        tracing::debug!(
            "Broker {} cannot call broker {to}: {cause}",
            self.broker_id()
        );
        self.transactions.lines.borrow_mut().remove(&to);
        line.waiting.take();
    }

    async fn take_answers(&self, line: &Line, socket: &Socket) -> Result<Infallible, Broken> {
        let mut frames = Frames::new(&self.memory.replication, MAX_FRAME_BYTES);
        let mut is_welcome = false;
        loop {
            while let Some(frame) = frames.frame()? {
                if std::mem::replace(&mut is_welcome, true) {
                    let ((number, codes), batches): ((u64, Codes), _) = peer::decode(frame)?;
                    line.answers.update(|answers| answers + 1);
                    // Its caller may have given up.
                    let sender = line.waiting.borrow_mut().remove(&number);
                    drop(sender.map(|sender| sender.send((codes, batches.to_vec()))));
                } else if let ToFollower::Answer(Err(cause)) = peer::decode(frame)?.0 {
                    return Err(Broken::Refused(cause));
                }
                frames.advance(frame.len());
            }
            frames.make_room().await?;
            if !frames.fill(socket).await? {
                return Err(Broken::Closed);
            }
        }
    }

    /// Takes over a connection whose next frame is a caller's greeting.
    pub async fn serve_calls(
        self: &Rc<Self>,
        socket: &Socket,
        mut frames: Frames<'_>,
        listener: &str,
        identity: &Identity,
    ) -> Result<Infallible, Broken> {
        self.admit_peer(socket, &mut frames, listener, identity)
            .await?;
        // Producers hold their frames while they wait for calls, so those must not wait for them.
        let mut frames = frames.drawing_on(&self.memory.replication);
        // Each call that is under way holds a clone.
        let out = Rc::<Outbox>::default();
        let has_room =
            || Rc::strong_count(&out) <= MAX_CALLS && out.bytes.borrow().len() < MAX_UNSENT_BYTES;
        let idle = Duration::from_millis(self.config.connections_max_idle_ms);
        let receive = async {
            loop {
                while let Some(frame) = frames.frame()? {
                    let (number, call): (u64, Call) = peer::decode(frame)?.0;
                    frames.advance(frame.len());
                    out.changed.until(has_room).await;
                    let (shard, out) = (self.clone(), out.clone());
                    runtime::spawn(async move {
                        let (codes, batches) = shard.answer(call).await;
                        out.say(&(number, codes), &batches);
                    });
                }
                frames.make_room().await?;
                // Replication may be waiting for that memory.
                let patience = match frames.holds_memory() {
                    true => self.config.broker_session_timeout,
                    false => idle,
                };
                let filled = runtime::timeout(patience, frames.fill(socket)).await;
                if !filled.ok_or(Broken::Silent)?? {
                    return Err(Broken::Closed);
                }
            }
        };
        or(receive, out.send(socket)).await
    }
}
