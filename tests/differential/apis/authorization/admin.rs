//! The requests of administrators, for the matrix of rights. Those that are allowed mostly only
//! validate, or fail for another cause, so that every user meets the same cluster.

use bobbin::model::acl::Operation::Read;
use bobbin::model::acl::ResourceType;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_records_request::DeleteRecordsTopic;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::*;

use super::acls::{creation, deletion};
use super::matrix::{Scene, Turn};
use super::{allow, exactly};
use crate::apis::describe_configs::{self, BROKER, GROUP, LOGGER, NODE, TOPIC};
use crate::apis::incremental_alter_configs::{self, SET};
use crate::apis::{consumer_group_describe, describe_groups, describe_producers, describe_quorum};
use crate::rig::{Topic, text};

/// It begins as the super user, and ends as the turn's.
pub fn delete_topics(turn: &mut Turn) {
    let (versions, number) = (turn.versions::<DeleteTopicsRequest>(), turn.number);
    let mut create = |v| {
        turn.s
            .create_topic(&format!("own-doomed{number}.{v}"), 1, &[])
    };
    let (by_id, by_name) = (
        create(0),
        Vec::from_iter(versions.iter().map(|&v| create(v))),
    );
    let spared = turn
        .s
        .create_topic(&format!("other-doomed{number}"), 1, &[]);
    turn.s.become_user(&turn.user);
    let missing = ["own-missing", "other-missing"].map(|name| turn.s.name(name));
    for (v, topic) in versions.into_iter().zip(by_name) {
        let names = [&missing[..], &[topic.name]].concat();
        let state = |name| DeleteTopicState::default().with_name(Some(name));
        let request = match v {
            ..6 => DeleteTopicsRequest::default().with_topic_names(names),
            _ => DeleteTopicsRequest::default().with_topics(names.into_iter().map(state).collect()),
        };
        turn.ask_at("by name", v, &request.with_timeout_ms(30_000), |_| {});
    }
    let ids = [by_id.id, spared.id, turn.s.unknown_topic().id];
    let topics = ids.map(|id| DeleteTopicState::default().with_topic_id(id));
    let request = DeleteTopicsRequest::default()
        .with_topics(topics.into())
        .with_timeout_ms(30_000);
    turn.ask_at("by id", 6, &request, |_| {});
}

pub fn ask_all(turn: &mut Turn, scene: &Scene) {
    topics(turn, scene);
    settings(turn, scene);
    coordinators(turn, scene);
    replicas(turn, &scene.topics[0]);
    cluster(turn);
    security(turn);
}

fn topics(turn: &mut Turn, scene: &Scene) {
    let mut names = Vec::from(scene.topics.clone().map(|topic| topic.name));
    names.extend(["own-missing", "other-missing"].map(|name| turn.s.name(name)));
    let each = || names.iter().cloned();
    let new = |name| {
        CreatableTopic::default()
            .with_name(name)
            .with_num_partitions(3)
            .with_replication_factor(1)
    };
    let create = CreateTopicsRequest::default()
        .with_topics(each().map(new).collect())
        .with_validate_only(true);
    turn.ask_and_trim(
        "",
        |_| create.clone(),
        |reply| {
            (reply.topics.iter_mut()).for_each(|topic| topic.topic_id = uuid::Uuid::nil());
        },
    );
    let grown = |name| {
        CreatePartitionsTopic::default()
            .with_name(name)
            .with_count(5)
            .with_assignments(None)
    };
    turn.ask("", |_| {
        CreatePartitionsRequest::default()
            .with_topics(each().map(grown).collect())
            .with_validate_only(true)
            .with_timeout_ms(30_000)
    });
    let trimmed = |name| {
        DeleteRecordsTopic::default()
            .with_name(name)
            .with_partitions(vec![Default::default()])
    };
    turn.ask("", |_| {
        DeleteRecordsRequest::default()
            .with_topics(each().map(trimmed).collect())
            .with_timeout_ms(30_000)
    });
    let named = |name| TopicRequest::default().with_name(name);
    turn.ask("by name", |_| {
        DescribeTopicPartitionsRequest::default().with_topics(each().map(named).collect())
    });
    turn.ask_and_trim(
        "for all",
        |_| DescribeTopicPartitionsRequest::default(),
        |reply| {
            (reply.topics).retain(|topic| names.contains(topic.name.as_ref().unwrap()));
        },
    );
    for name in &names {
        turn.ask(name, |_| describe_producers::request(name, &[1]));
    }
}

fn settings(turn: &mut Turn, scene: &Scene) {
    let (topic, group) = (
        ("retention.ms", "5000"),
        ("consumer.heartbeat.interval.ms", "6000"),
    );
    let missing = turn.s.name("own-missing");
    let resources = [
        ((TOPIC, scene.topics[0].name.as_str()), topic),
        ((TOPIC, scene.topics[1].name.as_str()), topic),
        ((TOPIC, missing.as_str()), topic),
        ((GROUP, scene.groups[0].as_str()), group),
        ((GROUP, scene.groups[1].as_str()), group),
        (NODE, ("log.retention.ms", "5000")),
        ((BROKER, ""), ("log.retention.ms", "5000")),
        ((LOGGER, NODE.1), ("root", "INFO")),
    ];
    let all = resources.map(|(resource, _)| resource);
    turn.ask("", |_| {
        describe_configs::request(&all, Some(&["cleanup.policy"]))
    });
    for (resource @ (kind, name), (key, value)) in resources {
        let what = format!("of {kind} {name}");
        let edit = incremental_alter_configs::request(resource, &[(SET, key, value)]);
        turn.ask(&what, |_| edit.clone().with_validate_only(true));
        let setting = AlterableConfig::default()
            .with_name(text(key))
            .with_value(Some(text(value)));
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configs(vec![setting]);
        // Replacing the cluster's settings would take `min.insync.replicas`, which Kafka refuses.
        if kind != LOGGER && !name.is_empty() {
            turn.ask(&what, |_| {
                AlterConfigsRequest::default()
                    .with_resources(vec![resource.clone()])
                    .with_validate_only(true)
            });
        }
    }
    turn.ask("", |v| {
        ListConfigResourcesRequest::default()
            .with_resource_types(Vec::from_iter((v > 0).then_some(BROKER)))
    });
}

fn coordinators(turn: &mut Turn, scene: &Scene) {
    let (consumers, writer) = (&scene.member.group, &scene.writers[0]);
    let groups = [&scene.groups[0], &scene.groups[1], consumers];
    turn.ask("", |v| {
        describe_groups::describe(&groups[..2]).with_include_authorized_operations(v >= 3)
    });
    turn.ask("", |_| {
        consumer_group_describe::describe(&groups[1..]).with_include_authorized_operations(true)
    });
    turn.ask_and_trim(
        "",
        |_| ListGroupsRequest::default(),
        |reply| {
            (reply.groups).retain(|group| groups.contains(&&group.group_id));
        },
    );
    let doomed = vec![consumers.clone(), GroupId(turn.s.name("other-missing").0)];
    turn.ask("", |_| {
        DeleteGroupsRequest::default().with_groups_names(doomed.clone())
    });
    let unused = OffsetDeleteRequestPartition::default().with_partition_index(1);
    let offsets = scene.topics.clone().map(|topic| {
        OffsetDeleteRequestTopic::default()
            .with_name(topic.name)
            .with_partitions(vec![unused.clone()])
    });
    turn.ask("", |_| {
        OffsetDeleteRequest::default()
            .with_group_id(groups[0].clone())
            .with_topics(offsets.to_vec())
    });

    let ids = scene.writers.clone().map(|writer| writer.id);
    turn.ask("", |_| {
        DescribeTransactionsRequest::default().with_transactional_ids(ids.to_vec())
    });
    turn.ask_and_trim(
        "",
        |_| ListTransactionsRequest::default(),
        |reply| {
            (reply.transaction_states).retain(|state| ids.contains(&state.transactional_id));
        },
    );
    let nowhere = WritableTxnMarkerTopic::default()
        .with_name(scene.topics[0].name.clone())
        .with_partition_indexes(vec![9]);
    let marker = WritableTxnMarker::default()
        .with_producer_id(writer.producer.id.0.into())
        .with_topics(vec![nowhere]);
    turn.ask("", |_| {
        WriteTxnMarkersRequest::default().with_markers(vec![marker.clone()])
    });
}

fn replicas(turn: &mut Turn, Topic { name, .. }: &Topic) {
    let election = TopicPartitions::default()
        .with_topic(name.clone())
        .with_partitions(vec![0]);
    turn.ask("", |_| {
        ElectLeadersRequest::default().with_topic_partitions(Some(vec![election.clone()]))
    });
    let cancel = ReassignablePartition::default().with_replicas(None);
    let cancel = ReassignableTopic::default()
        .with_name(name.clone())
        .with_partitions(vec![cancel]);
    turn.ask("", |_| {
        AlterPartitionReassignmentsRequest::default().with_topics(vec![cancel.clone()])
    });
    let moving = ListPartitionReassignmentsTopics::default()
        .with_name(name.clone())
        .with_partition_indexes(vec![0]);
    turn.ask("", |_| {
        ListPartitionReassignmentsRequest::default().with_topics(Some(vec![moving.clone()]))
    });
    let replica = AlterReplicaLogDirTopic::default()
        .with_name(name.clone())
        .with_partitions(vec![0]);
    let directory = AlterReplicaLogDir::default()
        .with_path(text("/nowhere"))
        .with_topics(vec![replica]);
    turn.ask("", |_| {
        AlterReplicaLogDirsRequest::default().with_dirs(vec![directory.clone()])
    });
    turn.ask("", |_| {
        DescribeLogDirsRequest::default().with_topics(Some(Vec::new()))
    });
}

fn cluster(turn: &mut Turn) {
    turn.ask("", |_| {
        DescribeClusterRequest::default().with_include_cluster_authorized_operations(true)
    });
    turn.ask("", |_| describe_quorum::request("__cluster_metadata", &[0]));
    let feature = FeatureUpdateKey::default()
        .with_feature(text("no.such.feature"))
        .with_max_version_level(1);
    turn.ask("", |_| {
        UpdateFeaturesRequest::default().with_feature_updates(vec![feature.clone()])
    });
    turn.ask("", |_| {
        UnregisterBrokerRequest::default().with_broker_id(999.into())
    });
    turn.ask("", |_| {
        AddRaftVoterRequest::default().with_cluster_id(Some(text("other")))
    });
    turn.ask("", |_| {
        RemoveRaftVoterRequest::default().with_cluster_id(Some(text("other")))
    });
}

fn security(turn: &mut Turn) {
    let own = allow("u1", Read, ResourceType::Topic, &turn.s.name("own"));
    let acl = own.clone().with_principal(text("User:nobody"));
    turn.ask("", |_| creation([acl.clone()]));
    turn.ask("", |_| deletion([exactly(&acl)]));
    turn.ask("", |_| {
        exactly(&own)
            .with_pattern_type_filter(super::ANY)
            .with_operation(super::ANY)
    });

    let user = turn.s.name("user").0;
    let named = UserName::default().with_name(user.clone());
    turn.ask("", |_| {
        DescribeUserScramCredentialsRequest::default().with_users(Some(vec![named.clone()]))
    });
    let credential = ScramCredentialDeletion::default()
        .with_name(user.clone())
        .with_mechanism(1);
    turn.ask("", |_| {
        AlterUserScramCredentialsRequest::default().with_deletions(vec![credential.clone()])
    });

    let component = ComponentData::default()
        .with_entity_type(text("user"))
        .with_match(Some(user.clone()));
    turn.ask("", |_| {
        DescribeClientQuotasRequest::default().with_components(vec![component.clone()])
    });
    let entity = EntityData::default()
        .with_entity_type(text("user"))
        .with_entity_name(Some(user));
    let rate = OpData::default()
        .with_key(text("producer_byte_rate"))
        .with_value(1024.0);
    let entry = EntryData::default()
        .with_entity(vec![entity])
        .with_ops(vec![rate]);
    turn.ask("", |_| {
        AlterClientQuotasRequest::default()
            .with_entries(vec![entry.clone()])
            .with_validate_only(true)
    });
}
