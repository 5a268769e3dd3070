//! What the cores of two nodes send each other, after a byte for the kind of frame.

use bobbin::model::{BrokerId, ClusterId, LeaderEpoch, NodeId, Offset, PartitionId, TopicId};
use bobbin::peer::version::{PROTOCOL, Versions};
use bobbin::peer::{
    Call, Caller, Codes, Marks, Pace, Position, Progress, REPLICATION_KEY, StreamId, ToFollower,
    ToLeader,
};

use crate::{encoded, message};

pub fn seeds() -> Vec<Vec<u8>> {
    let (topic, offset) = (TopicId::random(), Offset(300));
    let (stream, partition) = (StreamId(1), PartitionId { topic, index: 2 });
    let caller = Caller {
        cluster: ClusterId::random(),
        node: NodeId(1),
        incarnation: Default::default(),
        leader: BrokerId(2),
    };
    let position = Position {
        leader_epoch: LeaderEpoch(3),
        end: offset,
        last_epoch: Some(LeaderEpoch(2)),
    };
    let progress = Progress {
        durable: offset,
        start: offset,
        cleaned: offset,
    };
    let marks = Marks {
        high_watermark: offset,
        start: offset,
        cleaned: offset,
    };
    vec![
        encoded(0, &(REPLICATION_KEY, PROTOCOL, caller)),
        encoded(1, &ToLeader::Follow(stream, partition, position, progress)),
        encoded(2, &ToFollower::Records(stream, marks, Pace::Free)),
        encoded(2, &ToFollower::Answer(Err("no".into()))),
        encoded(3, &(7u64, Call::HighWatermarks(vec![partition]))),
        encoded(4, &(7u64, vec![0i64, 56])),
    ]
}

pub fn run(input: &[u8]) {
    match input {
        [0, frame @ ..] => {
            if let Some((_, versions, _)) = message::<([u8; 2], Versions, Caller)>(frame) {
                assert_eq!(
                    PROTOCOL.common(versions).ok(),
                    versions.common(PROTOCOL).ok()
                );
            }
        }
        [1, frame @ ..] => _ = message::<ToLeader>(frame),
        [2, frame @ ..] => _ = message::<ToFollower>(frame),
        [3, frame @ ..] => _ = message::<(u64, Call)>(frame),
        [4, frame @ ..] => _ = message::<(u64, Codes)>(frame),
        _ => {}
    }
}
