//! Raft's calls between members: how they are sent, and how they are answered.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{AnyError, RaftNetworkFactory, RaftNetworkV2, Snapshot};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::election::{Contact, Pace};
use super::{Member, Quorum, RaftId, Standing, Types};
use crate::controller::net::message::{Answer, Call, Packed};
use crate::controller::net::{Greeter, Link};
use crate::metadata::Image;
use crate::model::Guard;
use crate::runtime::unpinned;

/// For a follower to decode and store a snapshot. After that it is sent again.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Packed),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Serialize, Deserialize)]
pub enum RaftAnswer {
    Append(StreamAppendResult<Types>),
    /// With the time for which the voter has upheld no leader.
    Vote(VoteResponse<Types>, Duration),
    Snapshot(SnapshotResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
}

impl Quorum {
    /// `None` if the call is for another member, or Raft has stopped.
    pub async fn answer(&self, to: RaftId, call: RaftCall) -> Option<RaftAnswer> {
        if to != self.id && Guard::MemberCheck.holds() {
            return None;
        }
        let silence = || match self.standing().leader == Some(self.id) {
            true => Duration::ZERO,
            false => self.contact.silence(),
        };
        let note_heard = || self.contact.note_heard(self.standing().leader_node());
        Some(match call {
            RaftCall::Append(request) => {
                let outcome = self.raft.append_entries(request).await.ok()?;
                if !matches!(outcome, Err(AppendError::HigherVote(_))) {
                    note_heard();
                }
                RaftAnswer::Append(outcome.map_err(Into::into))
            }
            RaftCall::PreVote(request) => {
                RaftAnswer::Vote(self.raft.pre_vote(request).await.ok()?, silence())
            }
            RaftCall::Vote(request) => {
                RaftAnswer::Vote(self.raft.vote(request).await.ok()?, silence())
            }
            RaftCall::Snapshot(vote, meta, packed) => {
                let snapshot = packed.unpack().await?;
                let installing = self
                    .raft
                    .install_full_snapshot(vote, Snapshot { meta, snapshot });
                let response = installing.await.ok()?;
                if response.vote == vote {
                    #[cfg(test)]
                    crate::sim::observer::count("installed snapshots");
                    note_heard();
                }
                RaftAnswer::Snapshot(response)
            }
            RaftCall::Transfer(request) => {
                RaftAnswer::Transfer(self.raft.handle_transfer_leader(request).await.ok()?)
            }
        })
    }
}

#[derive(Clone)]
pub struct Network {
    pub greeter: Greeter,
    pub standing: watch::Receiver<Standing>,
    pub contact: Contact,
    pub pace: Pace,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: RaftId, _: &Member) -> Client {
        Client {
            network: self.clone(),
            target,
            link: None,
        }
    }
}

/// The library makes one for each kind of traffic to a member.
pub struct Client {
    network: Network,
    target: RaftId,
    link: Option<Link>,
}

fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::new(&AnyError::error(cause))
}

fn misfit<T>() -> Result<T, Unreachable<Types>> {
    Err(unreachable(
        "the node there is not this member, or is stopping",
    ))
}

impl Client {
    async fn call(
        &mut self,
        call: RaftCall,
        patience: Duration,
    ) -> Result<RaftAnswer, Unreachable<Types>> {
        // Raft may call a new member before the standing lists it.
        let listed = (self.network.standing).wait_for(|s| s.addresses.contains_key(&self.target));
        let address = async { Some(listed.await.ok()?.addresses[&self.target].clone()) };
        let address = unpinned::timeout(patience, address).await.flatten();
        let address = address.ok_or_else(|| unreachable("it has no address"))?;
        let kept = self.link.take().filter(|link| link.address == address);
        let link = kept.unwrap_or_else(|| Link::new(&self.network.greeter, address));
        let call = Call::Raft(self.target, call);
        match self.link.insert(link).call(&call, patience).await {
            Ok(Answer::Raft(answer)) => Ok(answer),
            Ok(_) => misfit(),
            Err(error) => Err(unreachable(error)),
        }
    }

    async fn poll(&mut self, call: RaftCall) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(call, self.network.pace.timeout * 4).await? {
            RaftAnswer::Vote(response, silence) => {
                if response.vote_granted {
                    self.network.contact.note_silence(silence);
                }
                Ok(response)
            }
            _ => Ok(misfit()?),
        }
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Arc<Image>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        // Entries wait for the follower's disk.
        let patience = self.network.pace.timeout * if request.entries.is_empty() { 1 } else { 2 };
        match self.call(RaftCall::Append(request), patience).await? {
            RaftAnswer::Append(outcome) => Ok(outcome.map_err(Into::into)),
            _ => Ok(misfit()?),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.poll(RaftCall::Vote(request)).await
    }

    // The library's default grants the pre-vote without asking anyone.
    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        // These are repeated often, so they must not pile up before a silent member.
        let limit = self.network.pace.lease;
        let polled = unpinned::timeout(limit, self.poll(RaftCall::PreVote(request)));
        polled
            .await
            .ok_or_else(|| unreachable("it does not answer"))?
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Arc<Image>>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let packed = Packed::of(snapshot.snapshot).await;
            let call = RaftCall::Snapshot(vote, snapshot.meta, packed);
            match self.call(call, SNAPSHOT_PATIENCE).await? {
                RaftAnswer::Snapshot(response) => Ok(response),
                _ => misfit(),
            }
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = send => Ok(sent?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self
            .call(RaftCall::Transfer(request), self.network.pace.timeout)
            .await?
        {
            RaftAnswer::Transfer(response) => Ok(response),
            _ => Ok(misfit()?),
        }
    }
}
