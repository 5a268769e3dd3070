use std::collections::BTreeMap;
use std::time::Duration;

use super::status::Status;
use super::view::{Node, Placement, View};
use crate::client::TopicPartition;
use crate::client::admin::{Quorum, Voter};
use crate::model::{BrokerId, NodeId};

fn brokers(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().map(|&id| BrokerId(id)).collect()
}

/// Nodes 1 to 4, with the replicas and the in-sync set of each partition of topic t.
fn view(down: &[i32], partitions: &[(&[i32], &[i32])]) -> View {
    let node = |id| {
        let is_up = !down.contains(&id);
        (
            NodeId(id),
            Node {
                is_up,
                ..Node::default()
            },
        )
    };
    let partition = |(index, &(replicas, in_sync)): (i32, &(&[i32], &[i32]))| {
        let placement = Placement {
            leader: brokers(in_sync).first().copied(),
            replicas: brokers(replicas),
            in_sync: brokers(in_sync),
            ..Placement::default()
        };
        (TopicPartition::new("t", index), placement)
    };
    View {
        cluster_id: "id".into(),
        nodes: (1..=4).map(node).collect(),
        partitions: (0..).zip(partitions).map(partition).collect(),
    }
}

/// Nodes 1 to 3 vote, and each is this many seconds behind.
fn quorum(behind: [u64; 3]) -> Quorum {
    let voter = |(id, seconds)| Voter {
        node: NodeId(id),
        behind: Some(Duration::from_secs(seconds)),
        directory: Default::default(),
    };
    Quorum {
        leader: NodeId(1),
        epoch: 7,
        voters: (1..).zip(behind).map(voter).collect(),
    }
}

fn minimum(count: usize) -> BTreeMap<String, usize> {
    [("t".to_owned(), count)].into()
}

#[test]
fn a_node_is_safe_to_stop_while_its_partitions_keep_their_minimum() {
    let objections = |in_sync, min| {
        let view = view(&[], &[(&[10_004, 2, 3], in_sync)]);
        view.objections(NodeId(4), Some(&quorum([0; 3])), &minimum(min))
            .join("; ")
    };
    assert_eq!(objections(&[10_004, 2, 3], 2), "");
    assert_eq!(objections(&[2], 2), "");
    assert_eq!(objections(&[10_004, 2], 1), "");
    assert!(objections(&[10_004, 2], 2).ends_with("than min.insync.replicas"));
    assert_eq!(
        objections(&[10_004], 1),
        "1 partition (t-0) would go offline"
    );
}

#[test]
fn a_voter_is_not_safe_to_stop_while_another_is_down_or_behind() {
    let is_safe = |node, down, quorum: Option<Quorum>| {
        (view(down, &[]).objections(NodeId(node), quorum.as_ref(), &minimum(1))).is_empty()
    };
    assert!(is_safe(1, &[], Some(quorum([0, 1, 1]))));
    assert!(!is_safe(1, &[], Some(quorum([0, 1, 60]))));
    assert!(!is_safe(1, &[3], Some(quorum([0; 3]))));
    assert!(is_safe(3, &[3], Some(quorum([0; 3]))) && is_safe(4, &[3], Some(quorum([0; 3]))));
    assert!(!is_safe(4, &[], None));
}

#[test]
fn an_obstacle_to_draining_lasts_only_if_no_node_could_ever_take_the_replica() {
    let obstacle = |view: &View| view.obstacle(NodeId(1)).map(|o| (o.is_lasting, o.reason));
    let mut roomy = view(&[], &[(&[1, 2, 3], &[1, 2, 3]), (&[2], &[])]);
    assert_eq!(obstacle(&roomy), None);
    roomy.nodes.get_mut(&NodeId(4)).unwrap().is_draining = true;
    assert!(obstacle(&roomy).is_some_and(|(lasts, why)| lasts && why.contains("Add a node")));

    let reason = "the nodes that could take 1 partition (t-0) are down: 4";
    assert_eq!(
        obstacle(&view(&[4], &[(&[1, 2, 3], &[1])])),
        Some((false, reason.into()))
    );
    let reason = "there is no leader to copy 1 partition (t-0) from";
    assert_eq!(
        obstacle(&view(&[1], &[(&[1], &[])])),
        Some((false, reason.into()))
    );
}

#[test]
fn the_status_tells_a_replica_that_is_behind_from_one_that_is_being_added() {
    let mut view = view(&[3], &[(&[3], &[]), (&[1, 3], &[1]), (&[4, 2], &[2])]);
    let moving = view.partitions.values_mut().last().unwrap();
    (moving.adding, moving.removing) = (brokers(&[4]), brokers(&[2]));
    let node = view.nodes.get_mut(&NodeId(2)).unwrap();
    (node.is_draining, node.rack) = (true, Some("a\nb".into()));
    let expected = r"cluster     id
quorum      node 1 leads in epoch 7; voters: 1, 2, 3; down or behind: 3
partitions  3: 1 offline, 1 under-replicated, 1 moving

node  state         rack  cores  replicas  leaders  safe to stop
1     up            -     0      1         1        no
2     up, draining  a\nb  0      1         1        no
3     down          -     0      2         0        yes
4     up            -     0      1         0        yes

offline  leader  replicas  in sync  min  adding  removing
t-0      -       3         -        1    -       -

under-replicated  leader  replicas  in sync  min  adding  removing
t-1               1       1,3       1        2    -       -

moving  leader  replicas  in sync  min  adding  removing
t-2     2       4,2       2        1    4       2
";
    assert_eq!(
        Status::new(&view, Ok(quorum([0; 3])), &minimum(2)).to_string(),
        expected
    );
}
