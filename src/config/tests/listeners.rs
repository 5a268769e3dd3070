use super::*;
use crate::model::CoreIndex;

#[test]
fn each_core_has_its_own_port_but_the_controller_has_one() {
    let config = config(
        "cores=0-2 core.port.stride=10 listeners=PLAINTEXT://0.0.0.0:9092,c://0.0.0.0:9093
         advertised.listeners=PLAINTEXT://front:19092 controller.listener.names=C",
    );
    let (client, last) = (&config.listeners[0], CoreIndex(2));
    assert_eq!(
        (client.port_of(last), client.advertised_port_of(last)),
        (9112, 19112)
    );
    assert_eq!(client.advertised_host, "front");
    assert_eq!(config.controller_listeners[0].port_of(last), 9093);
}

#[test]
fn an_empty_host_is_advertised_as_the_host_name() {
    let host = |settings| config(settings).listeners.remove(0).advertised_host;
    assert_eq!(host("listeners=PLAINTEXT://:9092"), "loom");
    assert_eq!(host("advertised.listeners=PLAINTEXT://:9092"), "loom");
    assert_eq!(host("listeners=PLAINTEXT://[::1]:9092"), "::1");
}

#[test]
fn ports_that_collide_or_overflow_stop_the_start() {
    let controller = "listeners=PLAINTEXT://:9092,C://:9093 controller.listener.names=C";
    assert_stops(&[
        (
            &format!("{controller} core.port.stride=1"),
            "Port 9093 is wanted by both listener PLAINTEXT of core 1 and listener C",
        ),
        ("metrics.listener=:9192", "core 1 and metrics.listener"),
        (
            "listeners=A://a:1,B://b:101 listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT",
            "listener A of core 1 and listener B of core 0",
        ),
        ("listeners=PLAINTEXT://:65436", "port 65536"),
        ("advertised.listeners=PLAINTEXT://a:65436", "port 65536"),
    ]);
    assert_eq!(
        config("listeners=PLAINTEXT://:65435").listeners[0].port_of(CoreIndex(1)),
        65535
    );
}

#[test]
fn different_addresses_may_share_a_port() {
    for address in ["[::1]:9092", "127.0.0.2:9092"] {
        let config = config(&format!("metrics.listener={address}"));
        assert_eq!(config.metrics_listener, address.parse().ok());
    }
}

#[test]
fn the_metrics_listener_takes_localhost_or_nothing() {
    let address = |text| config(&format!("metrics.listener={text}")).metrics_listener;
    assert_eq!(address("localhost:1"), "127.0.0.1:1".parse().ok());
    assert_eq!(address(""), None);
}

#[test]
fn a_listener_that_cannot_work_stops_the_start() {
    assert_stops(&[
        ("listener.security.protocol.map=A:TLS", "NAME:PROTOCOL"),
        ("listeners=INSIDE://:9092", "Add INSIDE:PLAINTEXT"),
        (
            "listeners=PLAINTEXT://0.0.0.0:9092",
            "advertised as 0.0.0.0",
        ),
        (
            "advertised.listeners=PLAINTEXT://[::]:9092",
            "advertised as ::",
        ),
        ("advertised.listeners=OUT://a:9092", "listeners has no OUT"),
        ("controller.listener.names=C", "listeners has no C"),
        (
            "controller.listener.names=PLAINTEXT",
            "Clients need a listener",
        ),
        ("inter.broker.listener.name=X", "must name one of listeners"),
        ("listeners=", "Clients need a listener"),
        ("listeners=PLAINTEXT://:0", "Port 0"),
        ("metrics.listener=127.0.0.1:0", "Port 0"),
        ("metrics.listener=9644", "needs a port"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://::1:9092", "brackets"),
        ("listeners=PLAINTEXT://:70000", "1 to 65535"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "Two listeners"),
    ]);
}
