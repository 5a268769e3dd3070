//! The cluster's own balancing, and `bobbin cluster`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, DeleteTopicsRequest, UnregisterBrokerRequest};
use serde_json::{Value, json};

use super::{assert_holds, write_bulk, write_more};
use crate::client::name;
use crate::rig::Cluster;
use crate::{eventually, until};

impl Cluster {
    #[track_caller]
    fn assert_says(&self, arguments: &str, status: i32, words: &str) {
        let (ended, text) = self.run(&format!("cluster {arguments}"));
        assert!(
            ended == status && text.contains(words),
            "status {ended}: {text}"
        );
    }

    fn status(&self) -> Value {
        let (_, text) = self.run("cluster status --json");
        serde_json::from_str(&text).expect(&text)
    }

    fn await_health(&self) {
        eventually("the cluster is healthy", || {
            self.run("cluster status").0 == 0
        });
    }
}

#[test]
fn a_new_node_gets_its_share_but_nothing_that_an_operator_assigned() {
    let mut cluster = Cluster::started(&[1], &[]);
    cluster.create("t", 6, 1, &[]);
    cluster.create_on("assigned", &[&[1], &[1]], &[]);
    for partition in 0..6 {
        cluster.write("t", partition, &[partition as u8]);
    }
    cluster.add(1);
    cluster.start();
    eventually("each node has four replicas", || {
        let placements = cluster.placements("t");
        placements.iter().filter(|p| p.replicas == [2]).count() == 4
    });
    assert!(
        cluster
            .placements("assigned")
            .iter()
            .all(|p| p.replicas == [1])
    );
    for partition in 0..6 {
        assert_eq!(cluster.read("t", partition, 1), [[partition as u8]]);
    }
}

#[test]
fn a_drain_can_be_interrupted_cancelled_and_resumed_and_its_node_unregistered() {
    let mut cluster = Cluster::new(&[1, 1], &["auto.replica.balance.enable=false"]);
    cluster.add(2);
    cluster.start().create_on("t", &[&[10_003, 1]], &[]);
    let mut written = write_bulk(&cluster, "t");
    let (mut admin, rate) = (cluster.client(1), "replica.balance.throttled.rate");
    admin.set((4, ""), rate, "1000");

    let mut command = cluster.command("cluster drain 3");
    let mut drain = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(drain.stderr.take().unwrap()).lines();
    let progress = lines.find(|line| line.as_ref().unwrap().starts_with("1 replica left, 1 of"));
    drain.kill().and_then(|()| drain.wait()).unwrap();
    assert!(progress.unwrap().unwrap().ends_with("MB to copy"));
    assert_eq!(cluster.status()["moving"][0]["removing"], json!([10_003]));
    cluster.assert_says("status", 0, "up, draining");
    cluster.assert_says("drain 3 --cancel", 0, "will finish: 1 move");
    assert_eq!(cluster.status()["nodes"][2]["draining"], false);

    admin.alter((4, ""), rate, None).unwrap();
    cluster.create_on("later", &[&[3]], &[]);
    cluster.assert_says("drain 3", 0, "Node 3 is empty");
    cluster[3].stop();
    write_more(&cluster, "t", &mut written, 1);
    assert_holds(&cluster, "t", &written);
    eventually("the node is unregistered", || {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(3));
        cluster.call(&request, 0).error_code == 0
    });
    cluster.assert_says("status --node 3", 1, "has no node 3, only 1, 2");
}

#[test]
fn a_node_that_cannot_be_emptied_is_named_with_the_reason() {
    let mut cluster = Cluster::new(&[1], &[]);
    cluster.add(1);
    cluster.start().create("t", 1, 2, &[]);
    cluster.assert_says("drain 2", 1, "no other node is left for 1 partition (t-0)");
    cluster.assert_says("drain 2 --cancel", 0, "is not draining");
    cluster.assert_says("drain 7", 1, "no node 7 is registered, only 1, 2");
    cluster.assert_says("drain 10002", 2, "a core of node 2");

    cluster.add(1);
    cluster.start()[3].stop();
    eventually("node 3 is down", || {
        cluster.status()["nodes"][2]["state"] == "down"
    });
    cluster.assert_says("drain 2 --timeout 2", 1, "are down: 3");
}

#[test]
fn the_status_says_which_nodes_are_safe_to_stop() {
    let mut cluster = Cluster::started(&[2, 1, 1], &[]);
    cluster.create_on("t", &[&[10_001, 2, 3]], &[]);
    cluster.await_health();
    let status = cluster.status();
    assert_eq!(status["quorum"]["voters"], json!([1, 2, 3]));
    let first = json!({
        "id": 1, "state": "up", "draining": false, "rack": "node-1", "cores": 2, "replicas": 1,
        "leaders": 1, "safe_to_stop": true, "reasons": []
    });
    assert_eq!(status["nodes"][0], first);
    cluster.assert_says("status --node 2", 0, "Node 2 is safe to stop.");

    cluster[3].kill();
    let status = until("the loss shows", || {
        Some(cluster.status()).filter(|status| {
            status["quorum"]["lagging"] == json!([3]) && status["nodes"][2]["state"] == "down"
        })
    });
    assert_eq!(status["under_replicated"][0]["in_sync"], json!([10_001, 2]));
    cluster.assert_says("status", 3, "The cluster is not healthy.");
    cluster.assert_says(
        "status --node 2",
        3,
        "(t-0) would have fewer in-sync replicas",
    );
    cluster.assert_says("status --node 2", 3, "the quorum would be lost");

    cluster[2].kill();
    eventually("the quorum is lost", || {
        cluster.status()["quorum"].is_null()
    });
    let request = DeleteTopicsRequest::default().with_topic_names(vec![name("t")]);
    let code = cluster.call(&request, 5).responses[0].error_code;
    assert_eq!(code, ResponseError::NotController.code());
    cluster.start().await_health();
}
