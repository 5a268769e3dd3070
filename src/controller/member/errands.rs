//! Carries what other threads ask to the active controller, and its answers back.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::line::Line;
use crate::controller::MAX_QUEUED_REQUESTS;
use crate::controller::handle::Asked;
use crate::controller::hub::Hub;
use crate::controller::net::message::{Answer, Call};

/// A call about the quorum itself.
pub type Errand = (Call, oneshot::Sender<Answer>);

/// Requests that wait together travel together, and so keep their order and share a commit.
pub async fn forward(hub: &Hub, mut inbox: mpsc::Receiver<Asked>) -> Infallible {
    let (mut line, mut waiting, mut serial) = (Line::default(), Vec::new(), 0);
    while inbox.recv_many(&mut waiting, MAX_QUEUED_REQUESTS).await > 0 {
        let (requests, replies): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
        serial += 1;
        let call = Call::Decide(serial, Arc::new(requests));
        if let Some(Answer::Decided(_, responses)) = line.ask(hub, &call).await {
            for (reply, response) in replies.into_iter().zip(responses) {
                drop(reply.send(response));
            }
        }
    }
    std::future::pending().await
}

pub async fn run(hub: &Hub, mut inbox: mpsc::Receiver<Errand>) -> Infallible {
    let mut line = Line::default();
    while let Some((call, mut reply)) = inbox.recv().await {
        // Without a quorum each would take seconds, and hold up those that are still wanted.
        let answer = tokio::select! {
            biased;
            () = reply.closed() => None,
            answer = line.ask(hub, &call) => answer,
        };
        if let Some(answer) = answer {
            drop(reply.send(answer));
        }
    }
    std::future::pending().await
}
