//! Who may pass for a node. Here the nodes log in to each other with SCRAM.

use super::prove;
use super::stage::{C, CONTROLLER, Stage, pass};
use crate::model::Guard;
use crate::security::sasl::Mechanism;
use crate::security::sasl::scram::Hash;
use crate::sim::cluster::quorum_of;
use crate::sim::history::{Breach, Kind};
use crate::sim::node::{CLIENT_PORT, CONTROLLER_PORT, Node, Settings};
use crate::sim::observer::STRANGER;
use crate::sim::world::{self, Host};

const SCRAM: Mechanism = Mechanism::Scram(Hash::Sha256);
const PEER_PORT: u16 = 7002;

/// Every listener with SASL knows the ordinary user `ann` too.
fn logging_in_as(user: &str, host: Host) -> Settings {
    let mut listeners = format!("PLAINTEXT://{host}:{CLIENT_PORT},PEERS://{host}:{PEER_PORT}");
    let mut roles = "broker";
    if host == Host(CONTROLLER) {
        listeners += &format!(",CONTROLLER://{host}:{CONTROLLER_PORT}");
        roles = "broker,controller";
    }
    let module = SCRAM.login_module();
    let jaas = format!("{module} required username={user} password={user} user_ann=ann;");
    let protocols = "PLAINTEXT:PLAINTEXT,PEERS:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT";
    let ann = format!("{SCRAM}=[name=ann,password=ann]");
    vec![
        quorum_of(1, true),
        ("process.roles", roles.into()),
        ("listeners", listeners),
        ("listener.security.protocol.map", protocols.into()),
        ("inter.broker.listener.name", "PEERS".into()),
        ("sasl.enabled.mechanisms", SCRAM.to_string()),
        ("sasl.mechanism.inter.broker.protocol", SCRAM.to_string()),
        ("sasl.mechanism.controller.protocol", SCRAM.to_string()),
        ("sasl.jaas.config", jaas),
        ("sasl.scram.initial.users", ann),
    ]
}

#[test]
fn a_client_with_a_valid_login_cannot_take_the_place_of_a_node() {
    prove(&[Guard::PeerCheck], Breach::Unhealed, |cluster| async {
        for host in (1..=C).map(Host) {
            cluster.add_node(1, 1, logging_in_as("node", host)).start();
        }
        let stage = Stage::on(cluster, Kind::Plain, &[]).await;
        stage.kill(C).await;
        let mut settings = logging_in_as("ann", STRANGER);
        settings.push(("node.id", C.to_string()));
        let impostor = Node::new(STRANGER, 1, 1, settings);
        // It stays through the audit, in which the real node comes back.
        world::spawn(async move {
            impostor.start();
            std::future::pending::<()>().await;
        });
        pass(5000).await;
    });
}
