//! The controller's loop: decide what is waiting, commit it as one entry, then reply.

use std::collections::BTreeMap;

use tokio::sync::{mpsc, oneshot};

use super::MAX_QUEUED_REQUESTS;
use super::decide::{Decider, Decision};
use super::handle::{Reply, Request};
use super::quorum::{Quorum, QuorumError};
use crate::config::{Config, Listener, Overrides, Scope, Shown};
use crate::metadata::{Address, Image, Node, Record, Resource};
use crate::model::{CoreIndex, DirectoryId, TopicId};

/// Once a commit holds this many records, further requests wait for the next.
const MAX_SHARED_RECORDS: usize = 10_000;

/// Returns when `stopping` resolves or the quorum fails.
pub async fn run(
    config: &Config,
    quorum: Quorum,
    inbox: mpsc::Receiver<Request>,
    stopping: oneshot::Receiver<()>,
) {
    let outcome = tokio::select! {
        _ = stopping => Ok(()),
        outcome = serve(config, &quorum, inbox) => outcome,
        cause = quorum.failure() => Err(cause),
    };
    if let Err(cause) = outcome {
        tracing::error!("the controller stops: {cause}");
    }
    quorum.stop().await;
}

async fn serve(
    config: &Config,
    quorum: &Quorum,
    mut inbox: mpsc::Receiver<Request>,
) -> Result<(), QuorumError> {
    while let Some(first) = inbox.recv().await {
        let mut batch = Batch {
            image: Image::clone(&quorum.images().borrow()),
            records: Vec::new(),
            replies: Vec::new(),
        };
        batch.decide(config, first);
        while batch.records.len() < MAX_SHARED_RECORDS
            && batch.replies.len() < MAX_QUEUED_REQUESTS
            && let Ok(request) = inbox.try_recv()
        {
            batch.decide(config, request);
        }
        if !batch.records.is_empty() {
            let before = quorum.images().borrow().clone();
            quorum.commit(batch.records.clone()).await?;
            batch.records.iter().for_each(|r| announce(&before, r));
        }
        batch.replies.into_iter().for_each(|send| send());
    }
    Ok(())
}

/// Decisions that are not yet committed.
struct Batch {
    /// With the records so far, so that each decision sees the earlier ones.
    image: Image,
    records: Vec<Record>,
    /// Refusals wait for the commit too: they may rest on a record that is in it.
    replies: Vec<Box<dyn FnOnce()>>,
}

impl Batch {
    fn decide(&mut self, config: &Config, request: Request) {
        let image = &self.image;
        let decider = Decider { image, config };
        let node = config.node_id;
        match request {
            Request::RegisterNode(directories, reply) => {
                self.add(decider.register(this_node(config, directories)), reply);
                warn_of_offline_replicas(&self.image);
                for resource in [Resource::Cluster, Resource::Node(node)] {
                    let settings = self.image.settings(&resource);
                    if !settings.is_empty() {
                        announce_settings(&self.image, &resource, settings);
                    }
                }
            }
            Request::DirectoryFailed(directory, reply) => {
                self.add(decider.fail_directory(node, directory), reply);
            }
            Request::CreateTopics {
                topics,
                validate_only,
                reply,
            } => {
                let decision = decider.create_topics(topics, TopicId::random);
                self.add(decision.unless(validate_only), reply);
            }
            Request::AddPartitions {
                growths,
                validate_only,
                reply,
            } => {
                let decision = decider.add_partitions(&growths);
                self.add(decision.unless(validate_only), reply);
            }
            Request::AlterSettings {
                alterations,
                validate_only,
                reply,
            } => {
                let decision = decider.alter_settings(alterations);
                self.add(decision.unless(validate_only), reply);
            }
            Request::DeleteTopics(topics, reply) => self.add(decider.delete_topics(&topics), reply),
            Request::ConfirmRemoval(topic, reply) => {
                self.add(decider.confirm_removal(node, topic), reply);
            }
            Request::AllocateProducerIds(reply) => self.add(decider.allocate_producer_ids(), reply),
        }
    }

    fn add<T: 'static>(&mut self, decision: Decision<T>, reply: Reply<T>) {
        for record in decision.records {
            // Checked before it is logged: in the log, it would stop every later start.
            let fits = self.image.apply(record.clone());
            fits.expect("a decision fits the image it was made from");
            self.records.push(record);
        }
        let answer = decision.reply;
        self.replies.push(Box::new(|| drop(reply.send(answer))));
    }
}

fn this_node(config: &Config, directories: Vec<DirectoryId>) -> Node {
    let core_count = u16::try_from(config.cores.len()).expect("each core has a port");
    let addresses = |listener: &Listener| {
        let address = |core| Address {
            host: listener.advertised_host.clone(),
            port: listener.advertised_port_of(CoreIndex(core)),
        };
        (
            listener.name.clone(),
            (0..core_count).map(address).collect(),
        )
    };
    Node {
        id: config.node_id,
        core_count,
        listeners: config.listeners.iter().map(addresses).collect(),
        rack: config.broker_rack.clone(),
        directories,
    }
}

fn warn_of_offline_replicas(image: &Image) {
    let mut offline = BTreeMap::<_, usize>::new();
    for (place, count) in image.load().filter(|(place, _)| !image.is_online(place)) {
        *offline.entry(place.directory).or_default() += count;
    }
    for (directory, replicas) in offline {
        tracing::warn!(
            "{replicas} replicas are offline because no entry of log.dirs has the directory id \
             {directory}; bring that directory back, or delete their topics"
        );
    }
}

/// Logs a change as it is made. Replay does not come here, so each is logged once.
fn announce(before: &Image, record: &Record) {
    match record {
        Record::TopicCreated(topic) => {
            let (name, partitions) = (&topic.name, topic.partitions.len());
            tracing::info!(topic = name, id = %topic.id, partitions, "created a topic");
            let inactive = Scope::Topic.inactive(&topic.configs).join(", ");
            if !inactive.is_empty() {
                tracing::warn!(topic = name, "these settings are inactive: {inactive}");
            }
        }
        Record::TopicDeleted(id) => {
            let name = before.topic_by_id(*id).map(|topic| &topic.name);
            tracing::info!(topic = name, %id, "deleted a topic");
        }
        Record::PartitionsAdded(id, partitions) => {
            let name = before.topic_by_id(*id).map(|topic| &topic.name);
            tracing::info!(topic = name, added = partitions.len(), "added partitions");
        }
        Record::Settings(resource, settings) => announce_settings(before, resource, settings),
        _ => {}
    }
}

/// No dynamic setting holds a secret.
fn announce_settings(image: &Image, resource: &Resource, settings: &Overrides) {
    let owner = match resource {
        Resource::Topic(id) => match image.topic_by_id(*id) {
            Some(topic) => format!("topic {}", topic.name),
            None => format!("topic {id}"),
        },
        Resource::Cluster => "the cluster".into(),
        Resource::Node(id) => format!("node {id}"),
        Resource::Group(name) => format!("group {}", Shown(name)),
    };
    let pair = |(name, value): (&String, &String)| format!("{}={}", Shown(name), Shown(value));
    let pairs: Vec<_> = settings.iter().map(pair).collect();
    tracing::info!("the dynamic settings of {owner} are [{}]", pairs.join(", "));
    let inactive = resource.scope().inactive(settings).into_iter();
    let inactive: Vec<_> = inactive.map(|name| Shown(name).to_string()).collect();
    if !inactive.is_empty() {
        tracing::warn!(
            "these settings of {owner} are inactive: {}",
            inactive.join(", ")
        );
    }
}
