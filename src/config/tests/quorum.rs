use std::time::Duration;

use super::*;

const COMBINED: &str = "listeners=PLAINTEXT://a:1,C://a:2 controller.listener.names=C";

#[test]
fn the_order_and_spelling_of_the_voters_do_not_matter() {
    let seeds = |list| config(&format!("{COMBINED} controller.quorum.voters={list}")).quorum;
    assert_eq!(seeds("1@a:2,2@[::1]:2"), seeds("2@[::1]:2,1@A:2,"));
    assert!(seeds("1@a:2").wants_vote);
}

#[test]
fn a_broker_has_no_controller_listener_and_a_controller_no_cores() {
    let quorum = "controller.listener.names=C controller.quorum.bootstrap.servers=a:2,b:2";
    let broker = config(&format!("process.roles=broker {quorum}"));
    assert!(broker.controller_listeners.is_empty() && !broker.quorum.roles.controller);
    assert_eq!(broker.replication_listener, "PLAINTEXT");
    let controller = config(&format!(
        "process.roles=controller listeners=C://:2 {quorum}"
    ));
    assert!(controller.cores.is_empty() && controller.listeners.is_empty());
    assert!(controller.quorum.seeds.len() == 2 && !controller.quorum.wants_vote);
}

#[test]
fn the_session_and_the_heartbeat_fit_each_other() {
    let millis = |settings| {
        let config = config(settings);
        [
            config.broker_session_timeout,
            config.quorum.heartbeat_interval,
        ]
    };
    let of = |pair: [u64; 2]| pair.map(Duration::from_millis);
    assert_eq!(millis(""), of([2500, 250]));
    assert_eq!(
        millis("broker.heartbeat.interval.ms=2000"),
        of([8000, 2000])
    );
    assert_eq!(millis("broker.session.timeout.ms=400"), of([400, 100]));
}

#[test]
fn a_quorum_that_cannot_work_stops_the_start() {
    assert_stops(&[
        ("process.roles=", "Set it to broker"),
        ("process.roles=broker", "needs a quorum"),
        ("process.roles=controller", "just those in"),
        (&format!("process.roles=broker {COMBINED}"), "none may be"),
        (
            "process.roles=broker controller.quorum.voters=1@a:2",
            "needs controller",
        ),
        ("controller.quorum.voters=2@localhost:9093", "node.id is 1"),
        ("controller.quorum.voters=localhost:9093", "id@host:port"),
        ("controller.quorum.voters=1@a:2,1@b:2", "1@b:2 repeats"),
        (
            "controller.quorum.voters=1@a:2,2@b:2",
            "cannot reach this one",
        ),
        (
            "controller.quorum.bootstrap.servers=other:2",
            "cannot reach this one",
        ),
        ("controller.quorum.bootstrap.servers=1@a:2", "without an id"),
        (
            "broker.session.timeout.ms=900 broker.heartbeat.interval.ms=500",
            "half",
        ),
    ]);
}
