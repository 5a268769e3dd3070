//! Groups and their members, under both protocols.

use std::collections::BTreeMap;

use kafka_protocol::{
    ResponseError::{GroupIdNotFound, UnsupportedVersion},
    messages::{
        ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest,
        DescribeGroupsRequest, ListGroupsRequest, consumer_group_describe_response as modern,
        describe_groups_response as classic,
    },
};
use serde::Serialize;

use super::{
    Admin,
    calls::{Calls, Whom, check, gather, only, since, wire},
    owned,
};
use crate::{
    client::{Error, Pending, Refusal, TopicPartition, net::Target},
    model::BrokerId,
    protocol::embedded,
};

const CLASSIC: &str = "classic";
const CONSUMER: &str = "consumer";

/// A group in a listing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupListing {
    pub name: String,
    /// Such as `Stable` or `Empty`. Brokers older than Kafka 2.6 leave it empty.
    pub state: String,
    /// `classic` or `consumer`, or on Kafka another kind, such as `share`.
    pub protocol: String,
    pub coordinator: BrokerId,
}

/// A group, as its coordinator knows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    pub name: String,
    /// Such as `Stable` or `Empty`.
    pub state: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    /// Empty while none is chosen.
    pub assignor: String,
    pub members: Vec<Member>,
}

/// One consumer of a group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    pub id: String,
    /// The `group.instance.id` of a static member.
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// Empty for members that are no consumers, such as Connect's workers.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// Every group that this user may describe, by name.
    pub fn list_groups(&self) -> Pending<Vec<GroupListing>> {
        self.run(async |calls| {
            let attempt = async || {
                let brokers = calls.cluster.refresh(Some(&[]), false).await?.brokers;
                let ask = |id| calls.groups_of(id);
                let lists = gather(brokers.iter().map(|it| ask(BrokerId(it.node_id.0)))).await;
                // A group whose coordinator is moving may be on two lists.
                let mut all = BTreeMap::new();
                for list in lists {
                    all.extend(list?.into_iter().map(|group| (group.name.clone(), group)));
                }
                Ok(all.into_values().collect())
            };
            calls.persist("list the groups", attempt).await
        })
    }

    /// In the order of the names. One that does not exist has the code `GroupIdNotFound`.
    pub fn describe_groups(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Pending<Vec<Result<Group, Error>>> {
        let names = owned(names);
        self.run(async move |calls| Ok(gather(names.iter().map(|name| calls.group(name))).await))
    }

    /// Deletes a group that has no members, and its offsets.
    pub fn delete_group(&self, name: &str) -> Pending<()> {
        let name = name.to_owned();
        self.run(async move |calls| {
            let request = DeleteGroupsRequest::default().with_groups_names(vec![wire(&name)]);
            let (action, whom) = (format!("delete group {name:?}"), Whom::Coordinator(&name));
            let deleted = calls.ask(&action, whom, since(0, &request), |reply| {
                only(reply.results).and_then(|it| check(it.error_code, &it.error_message))
            });
            deleted.await
        })
    }
}

impl Calls {
    async fn groups_of(&self, coordinator: BrokerId) -> Result<Vec<GroupListing>, Error> {
        let request = ListGroupsRequest::default();
        let reply = (self.cluster.call(Target::Broker(coordinator), &request)).await?;
        Refusal::check(reply.error_code, None)
            .map_err(|refusal| refusal.of(format!("list the groups of broker {coordinator}")))?;
        let groups = reply.groups.iter().map(|group| GroupListing {
            name: group.group_id.to_string(),
            state: group.group_state.to_string(),
            protocol: match group.group_type.as_str() {
                "" => CLASSIC.into(),
                kind => kind.to_lowercase(),
            },
            coordinator,
        });
        Ok(groups.collect())
    }

    /// Each protocol's API finds no group of the other.
    async fn group(&self, name: &str) -> Result<Group, Error> {
        let (action, whom) = (format!("describe group {name:?}"), Whom::Coordinator(name));
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![wire(name)]);
        let described = self.ask(&action, whom, since(0, &request), |reply| {
            let group = only(reply.groups)?;
            check(group.error_code, &group.error_message)?;
            Ok(Group::of_modern(name, group))
        });
        match described.await {
            Err(Error::Unsupported { .. }) => {}
            Err(error) if matches!(error.code(), Some(GroupIdNotFound | UnsupportedVersion)) => {}
            outcome => return outcome,
        }
        let request = DescribeGroupsRequest::default().with_groups(vec![wire(name)]);
        let described = self.ask(&action, whom, since(0, &request), |reply| {
            let group = only(reply.groups)?;
            check(group.error_code, &group.error_message)?;
            // Before version 6, a missing group is only called so.
            if group.group_state.as_str() == "Dead" {
                check(GroupIdNotFound.code(), &None)?;
            }
            Ok(Group::of_classic(name, group))
        });
        described.await
    }
}

impl Group {
    fn of_modern(name: &str, group: modern::DescribedGroup) -> Self {
        let member = |member: &modern::Member| {
            let topics = member.assignment.topic_partitions.iter();
            Member {
                id: member.member_id.to_string(),
                instance_id: member.instance_id.as_deref().map(str::to_owned),
                client_id: member.client_id.to_string(),
                host: member.client_host.trim_start_matches('/').into(),
                assignment: named(topics.map(|it| (it.topic_name.as_str(), &it.partitions))),
            }
        };
        Self {
            name: name.into(),
            state: group.group_state.to_string(),
            protocol: CONSUMER.into(),
            assignor: group.assignor_name.to_string(),
            members: group.members.iter().map(member).collect(),
        }
    }

    fn of_classic(name: &str, group: classic::DescribedGroup) -> Self {
        let member = |member: &classic::DescribedGroupMember| {
            let assignment =
                embedded::read::<ConsumerProtocolAssignment>(&member.member_assignment)
                    .filter(|_| group.protocol_type.as_str() == embedded::CONSUMER);
            let topics = assignment.iter().flat_map(|all| &all.assigned_partitions);
            Member {
                id: member.member_id.to_string(),
                instance_id: member.group_instance_id.as_deref().map(str::to_owned),
                client_id: member.client_id.to_string(),
                host: member.client_host.trim_start_matches('/').into(),
                assignment: named(topics.map(|it| (it.topic.as_str(), &it.partitions))),
            }
        };
        Self {
            name: name.into(),
            state: group.group_state.to_string(),
            protocol: CLASSIC.into(),
            assignor: group.protocol_data.to_string(),
            members: group.members.iter().map(member).collect(),
        }
    }
}

fn named<'a>(topics: impl Iterator<Item = (&'a str, &'a Vec<i32>)>) -> Vec<TopicPartition> {
    let all = topics.flat_map(|(topic, indexes)| {
        (indexes.iter()).map(move |&index| TopicPartition::new(topic, index))
    });
    all.collect()
}
