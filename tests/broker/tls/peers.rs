//! A cluster whose nodes speak only mutual TLS with each other.

use super::{TLS_PORT, install, replace};
use crate::certificates::Authority;
use crate::node::{CONTROLLER_PORT, PORT};
use crate::rig::Cluster;

fn cluster(size: usize, authority: &Authority) -> Cluster {
    let settings = [
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PEERS:SSL,CONTROLLER:SSL",
        "security.inter.broker.protocol=SSL",
        "ssl.client.auth=required",
    ];
    let mut cluster = Cluster::new(&vec![1; size], &settings);
    for id in 1..=size as i32 {
        let (host, node) = (cluster[id].host, &mut cluster[id]);
        node.set(&format!(
            "listeners=PLAINTEXT://{host}:{PORT},PEERS://{host}:{TLS_PORT},\
             CONTROLLER://{host}:{CONTROLLER_PORT}"
        ));
        install(node, authority);
    }
    cluster
}

#[test]
fn records_and_metadata_are_replicated_over_tls() {
    let authority = Authority::new("authority");
    let mut cluster = cluster(3, &authority);
    cluster.start().create_on("t", &[&[1, 2, 3]], &[]);
    let values = [10, 20_000, 900_000].map(|size| vec![size as u8; size]);
    cluster[2].stop();
    for value in &values {
        cluster.write("t", 0, value);
    }
    // The follower catches up from the leader's segment.
    cluster[1].stop();
    cluster.start().await_in_sync("t");
    cluster[1].kill();
    cluster.await_all("t", "a follower leads", |p| p.leader > 1);
    assert!(cluster.read("t", 0, values.len()) == values);
    assert!(cluster[3].metric("bobbin_tls_handshakes_total") >= 1.0);

    let stranger = Authority::new("other").issue("node", &[&cluster[3].host.to_string()]);
    replace(&cluster[3], "own.pem", stranger.bundle());
    cluster[3].await_log("other nodes would not either");
}

#[test]
fn a_node_is_told_that_its_peer_has_another_name() {
    let authority = Authority::new("authority");
    let mut cluster = cluster(2, &authority);
    let misnamed = authority.issue("node", &["elsewhere"]);
    replace(&cluster[2], "own.pem", misnamed.bundle());
    cluster[2].spawn();
    cluster[1].spawn();
    cluster[2].await_log("does not accept this node's certificate, or its host name");
    cluster[1].await_log("Add the name to the certificate");

    cluster[1]
        .kill()
        .set("ssl.endpoint.identification.algorithm=");
    cluster.start();
}
