//! How other threads ask the controller for a change. Works on any executor.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::decide::{Alteration, Altered, Created, Grown, Growth, NewTopic, UnknownTopic};
use crate::metadata::Image;
use crate::model::{DirectoryId, TopicId};

/// The controller was stopped, or failed and logged why. The change may or may not be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the controller has stopped")]
pub struct Stopped;

pub(super) type Reply<T> = oneshot::Sender<T>;

pub(super) enum Request {
    RegisterNode(Vec<DirectoryId>, Reply<()>),
    DirectoryFailed(DirectoryId, Reply<()>),
    CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
        reply: Reply<Created>,
    },
    AddPartitions {
        growths: Vec<Growth>,
        validate_only: bool,
        reply: Reply<Grown>,
    },
    AlterSettings {
        alterations: Vec<Alteration>,
        validate_only: bool,
        reply: Reply<Altered>,
    },
    DeleteTopics(Vec<TopicId>, Reply<Vec<Result<(), UnknownTopic>>>),
    ConfirmRemoval(TopicId, Reply<()>),
    AllocateProducerIds(Reply<Range<i64>>),
}

/// Each change returns once it is durable and an image that holds it is published. Changes that
/// wait at the same time share one commit.
#[derive(Clone)]
pub struct ControllerHandle {
    requests: mpsc::Sender<Request>,
    images: watch::Receiver<Arc<Image>>,
}

impl ControllerHandle {
    pub(super) fn new(
        requests: mpsc::Sender<Request>,
        images: watch::Receiver<Arc<Image>>,
    ) -> Self {
        Self { requests, images }
    }

    /// The latest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// Every new image, or the latest for a slow reader. Closes when the controller stops or fails.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Announces this node with its configured cores, listeners and rack and these directories.
    /// Every start calls it before it appends, because it raises the leader epochs.
    pub async fn register_node(&self, directories: Vec<DirectoryId>) -> Result<(), Stopped> {
        self.ask(|reply| Request::RegisterNode(directories, reply))
            .await
    }

    /// Takes the directory's replicas offline until the node registers with it again.
    pub async fn directory_failed(&self, directory: DirectoryId) -> Result<(), Stopped> {
        self.ask(|reply| Request::DirectoryFailed(directory, reply))
            .await
    }

    /// Answers in the order of `topics`.
    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Result<Created, Stopped> {
        let request = |reply| Request::CreateTopics {
            topics,
            validate_only,
            reply,
        };
        self.ask(request).await
    }

    /// Answers in the order of `growths`.
    pub async fn add_partitions(
        &self,
        growths: Vec<Growth>,
        validate_only: bool,
    ) -> Result<Grown, Stopped> {
        let request = |reply| Request::AddPartitions {
            growths,
            validate_only,
            reply,
        };
        self.ask(request).await
    }

    /// Answers in the order of `alterations`.
    pub async fn alter_settings(
        &self,
        alterations: Vec<Alteration>,
        validate_only: bool,
    ) -> Result<Altered, Stopped> {
        let request = |reply| Request::AlterSettings {
            alterations,
            validate_only,
            reply,
        };
        self.ask(request).await
    }

    /// Answers in the order of `topics`.
    pub async fn delete_topics(
        &self,
        topics: Vec<TopicId>,
    ) -> Result<Vec<Result<(), UnknownTopic>>, Stopped> {
        self.ask(|reply| Request::DeleteTopics(topics, reply)).await
    }

    /// Says that this node has durably removed all that [`Image::removals`] lists for the topic.
    pub async fn confirm_removal(&self, topic: TopicId) -> Result<(), Stopped> {
        self.ask(|reply| Request::ConfirmRemoval(topic, reply))
            .await
    }

    /// A block of producer ids that nobody else ever gets.
    pub async fn allocate_producer_ids(&self) -> Result<Range<i64>, Stopped> {
        self.ask(Request::AllocateProducerIds).await
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.requests
            .send(request(reply))
            .await
            .map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }
}
