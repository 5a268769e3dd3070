//! A consumer group as administrators see it.

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member as DescribedMember, TopicPartitions,
};

use super::{ConsumerGroup, Member};
use crate::group::record::{Partitions, Progress, by_topic};
use crate::group::{Name, World};
use crate::metadata::Image;
use crate::model::PartitionId;

impl ConsumerGroup {
    pub fn state_name(&self) -> &'static str {
        let has_arrived = |member: &Member| {
            member.holding.epoch == self.target_epoch && member.holding.progress == Progress::Stable
        };
        if self.is_empty() {
            "Empty"
        } else if self.epoch.epoch > self.target_epoch {
            "Assigning"
        } else if self.members.values().all(has_arrived) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, world: World) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| {
            let held: Partitions = member.holding.partitions().copied().collect();
            let profile = member.profile.clone();
            let topics = profile.subscription.topics.into_iter();
            DescribedMember::default()
                .with_member_id(id.clone())
                .with_instance_id(profile.instance)
                .with_rack_id(profile.rack)
                .with_member_epoch(member.holding.epoch)
                .with_client_id(profile.client.id)
                .with_client_host(profile.client.host)
                .with_subscribed_topic_names(topics.map(Into::into).collect())
                .with_subscribed_topic_regex(Some(profile.subscription.regex))
                .with_assignment(named(&held, world.image))
                .with_target_assignment(named(&member.target, world.image))
                .with_member_type(profile.classic.is_none().into())
        });
        let assignor = self.assignor(&world.config.groups.assignors);
        DescribedGroup::default()
            .with_group_state(self.state_name().into())
            .with_group_epoch(self.epoch.epoch)
            .with_assignment_epoch(self.target_epoch)
            .with_assignor_name(assignor.to_owned().into())
            .with_members(members.collect())
    }
}

fn named<'a>(partitions: impl IntoIterator<Item = &'a PartitionId>, image: &Image) -> Assignment {
    let topics = by_topic(partitions)
        .into_iter()
        .filter_map(|(id, indexes)| {
            let name = Name::from(image.topic_by_id(id)?.name.clone());
            let topic = TopicPartitions::default().with_topic_id(id.0);
            Some(topic.with_topic_name(name.into()).with_partitions(indexes))
        });
    Assignment::default().with_topic_partitions(topics.collect())
}
