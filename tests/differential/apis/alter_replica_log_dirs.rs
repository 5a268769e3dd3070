//! AlterReplicaLogDirs.

use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, TopicName,
    alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic},
};

use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for AlterReplicaLogDirsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.results.sort_by_key(|topic| topic.topic_name.clone());
        for topic in &mut self.results {
            topic
                .partitions
                .sort_by_key(|result| result.partition_index);
        }
    }
}

fn request(wishes: &[(&str, &TopicName, &[i32])]) -> AlterReplicaLogDirsRequest {
    let directory = |&(path, name, indexes): &(&str, &TopicName, &[i32])| {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(name.clone())
            .with_partitions(indexes.into());
        AlterReplicaLogDir::default()
            .with_path(text(path))
            .with_topics(vec![topic])
    };
    AlterReplicaLogDirsRequest::default().with_dirs(wishes.iter().map(directory).collect())
}

#[test]
fn a_replica_can_stay_in_the_only_directory() {
    compare("alter-log-dirs", |s| {
        let (name, unknown) = (&s.create_topic("t", 2, &[]).name, &s.unknown_topic().name);
        let described = s.call(4, &DescribeLogDirsRequest::default());
        let own = described.results[0].log_dir.as_str();
        for v in versions::<AlterReplicaLogDirsRequest>() {
            for (label, request) in [
                ("where it is", request(&[(own, name, &[1, 0, 0])])),
                ("another path", request(&[("/nowhere", name, &[0])])),
                ("a relative path", request(&[("data", name, &[0])])),
                (
                    "two paths",
                    request(&[("/nowhere", name, &[0, 1]), (own, name, &[0])]),
                ),
                ("an unknown partition", request(&[(own, name, &[2, -1])])),
                ("an unknown topic", request(&[(own, unknown, &[0])])),
                ("both unknown", request(&[("/nowhere", unknown, &[0])])),
                ("no partitions", request(&[(own, name, &[])])),
                ("no directories", request(&[])),
            ] {
                s.step(label, v, &request);
            }
        }
    });
}
