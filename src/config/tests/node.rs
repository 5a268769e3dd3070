use std::collections::BTreeSet;

use super::super::table::{INACTIVE, TOPIC, node_rows};
use super::*;

#[test]
fn a_fetch_reply_stays_well_within_its_length_field() {
    assert_eq!(
        config("fetch.max.bytes=2147483647").fetch_max_bytes,
        1 << 30
    );
}

#[test]
fn no_settings_give_a_node_on_loopback() {
    let config = config("");
    assert_eq!(config.node_id, NodeId(1));
    assert_eq!(config.log_dirs, [Path::new("./bobbin-data")]);
    assert_eq!(config.metadata_log_dir, config.log_dirs[0]);
    assert_eq!(config.memory_bytes, 4 << 30);
    assert_eq!(
        (&*config.listeners[0].bind_host, config.listeners[0].port),
        ("127.0.0.1", 9092)
    );
    assert_eq!(config.metrics_listener, "127.0.0.1:9644".parse().ok());
    assert_eq!(
        (config.journal_bytes, config.default_replication_factor),
        (None, None)
    );
    assert!(config.inactive.is_empty() && config.controller_listeners.is_empty());
}

#[test]
fn each_key_fills_its_own_field() {
    let given = config(
        "node.id=9999 broker.rack=r1 journal.bytes=8388608 metadata.log.dir=/meta
         auto.create.topics.enable=False num.partitions=2 default.replication.factor=1
         socket.request.max.bytes=3 socket.listen.backlog.size=4 max.connections=5
         connections.max.idle.ms=6 fetch.max.bytes=7000
         max.incremental.fetch.session.cache.slots=8 producer.id.expiration.ms=9",
    );
    let expected = Config {
        node_id: NodeId(9999),
        broker_rack: Some("r1".into()),
        journal_bytes: Some(8 << 20),
        metadata_log_dir: "/meta".into(),
        auto_create_topics_enable: false,
        num_partitions: 2,
        default_replication_factor: Some(1),
        socket_request_max_bytes: 3,
        socket_listen_backlog_size: 4,
        connections_max_idle_ms: 6,
        fetch_max_bytes: 7000,
        max_incremental_fetch_session_cache_slots: 8,
        values: given.values.clone(),
        ..config("")
    };
    let dynamic = live(&given);
    assert_eq!(
        (
            dynamic.connections.node.open,
            dynamic.producer_id_expiration_ms
        ),
        (5, 9)
    );
    assert_eq!(given, expected);
    assert!(!config("delete.topic.enable=false").delete_topic_enable);
    assert_eq!(config("broker.id=0").node_id, NodeId(0));
    assert_eq!(
        config("connections.max.idle.ms=-1").connections_max_idle_ms,
        i64::MAX as u64
    );
}

#[test]
fn the_keys_of_replication_fill_their_fields() {
    let given = config(
        "replica.lag.time.max.ms=1 leader.imbalance.check.interval.seconds=2
         replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
         auto.leader.rebalance.enable=false auto.replica.balance.enable=false
         controlled.shutdown.enable=false leader.replication.throttled.rate=3
         follower.replication.throttled.rate=4 replica.balance.throttled.rate=6
         replica.alter.log.dirs.io.max.bytes.per.second=5",
    );
    let expected = Config {
        replica_lag_time_max: Duration::from_millis(1),
        leader_imbalance_check_interval: Duration::from_secs(2),
        fetch_from_followers: true,
        auto_leader_rebalance_enable: false,
        auto_balance_enable: false,
        controlled_shutdown_enable: false,
        values: given.values.clone(),
        ..config("")
    };
    assert_eq!(given, expected);
    let live = live(&given);
    let rates = [
        live.leader_replication_throttled_rate,
        live.follower_replication_throttled_rate,
        live.replica_alter_log_dirs_io_max_bytes_per_second,
        live.balance_throttled_rate,
    ];
    assert_eq!(rates, [3, 4, 5, 6]);
}

#[test]
fn no_value_of_any_key_causes_a_panic() {
    let synonyms = TOPIC.iter().flat_map(|s| s.synonyms).map(|s| s.name);
    let mut accepted = 0;
    for key in node_rows().map(|s| s.name).chain(synonyms) {
        for value in ",-9223372036854775808,-1,0,1,65535,65536,2147483647,9223372036854775807,é,:,0-99999999999".split(',') {
            accepted += usize::from(config_on(&machine(2), &format!("{key}={value}")).is_ok());
        }
    }
    assert!(accepted > 100);
}

#[test]
fn the_table_has_no_key_twice_and_only_valid_defaults() {
    let mut names = BTreeSet::new();
    let synonyms = TOPIC.iter().flat_map(|s| s.synonyms).map(|s| s.name);
    // It has a row as a node's key too, for its derived default.
    let synonyms = synonyms.filter(|name| *name != "min.insync.replicas");
    let ignored = INACTIVE.iter().flat_map(|group| group.names());
    for name in node_rows().map(|s| s.name).chain(synonyms).chain(ignored) {
        assert!(names.insert(name), "{name}");
    }
    for setting in node_rows().chain(TOPIC) {
        if let Some(default) = setting.default_value() {
            let checked = setting.check(setting.name, default, kind::Case::Exact);
            assert_eq!(checked.unwrap(), default);
        }
    }
}

#[test]
fn an_unknown_key_is_named_with_the_nearest_valid_one() {
    assert_stops(&[
        (
            "num.partitons=3",
            "num.partitons; the nearest valid one is num.partitions",
        ),
        ("LOG_DIRS=/data", "is log.dirs"),
        ("retention.ms=1", "is log.retention.ms"),
        ("share.coordinator.thread=1", "is share.coordinator.threads"),
        (
            "listener.name.a.ssl.keystore.locaton=x",
            "is listener.name.a.ssl.keystore.location",
        ),
    ]);
}

#[test]
fn a_bad_value_is_named_with_its_key_and_range() {
    assert_stops(&[
        (
            "node.id=10000",
            "10000 for configuration node.id: Value must be no more than 9999",
        ),
        ("node.id=", "Not a number"),
        ("node.id=1 broker.id=2", "node.id is 1"),
        ("journal.bytes=8388607", "at least 8388608"),
        ("memory.bytes=1G", "Not a number"),
        ("write.behind=yes", "true or false"),
        (
            "log.retention.hours=0",
            "log.retention.hours: It would delete",
        ),
        ("log.retention.ms=00", "log.retention.ms: It would delete"),
        (
            "log.roll.hours=0",
            "log.roll.hours: Value must be at least 1",
        ),
        (
            "log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1",
            "conflict",
        ),
    ]);
}

#[test]
fn a_request_for_safety_that_is_not_given_stops_the_start() {
    assert_stops(&[
        (
            "authorizer.class.name=a.B",
            "authorizer.class.name=a.B: Java plug-ins cannot run here",
        ),
        (
            "security.inter.broker.protocol=ssl",
            "must have this protocol",
        ),
        ("ssl.client.auth=required", "no TLS"),
        ("listener.name.a.ssl.client.auth=required", "no TLS"),
        (
            "listeners=SASL_SSL://:1 listener.name.sasl_ssl.plain.ssl.client.auth=required",
            "no TLS",
        ),
        ("sasl.enabled.mechanisms=PLAIN", "no SASL"),
        ("create.topic.policy.class.name=a.B", "not be enforced"),
        ("replica.selector.class=a.B", "RackAwareReplicaSelector"),
        ("node.drain=TRUE", "bobbin cluster drain"),
    ]);
}

#[test]
fn the_same_keys_are_accepted_when_they_ask_for_nothing() {
    let config = config(
        "authorizer.class.name= ssl.client.auth=NONE min.insync.replicas=1
         listener.name.a.num.network.threads=3 controller.quorum.bootstrap.servers=loom:9093",
    );
    let inactive = ["listener.name.a.num.network.threads", "ssl.client.auth"];
    assert_eq!(config.inactive, inactive);
    assert_eq!(live(&config).connections.node.open, i32::MAX as usize);
}

#[test]
fn a_security_setting_that_no_listener_reads_is_named_as_inactive() {
    let config = config(
        "listeners=SASL_SSL://:1 listener.name.sasl_ssl.ssl.protocol=TLSv1.2
         listener.name.sasl_ssl.plain.connections.max.reauth.ms=1
         listener.name.sasl_ssl.plain.ssl.protocol=TLSv1.2
         listener.name.sasl_sll.connections.max.reauth.ms=1",
    );
    let inactive = [
        "listener.name.sasl_sll.connections.max.reauth.ms",
        "listener.name.sasl_ssl.plain.ssl.protocol",
    ];
    assert_eq!(config.inactive, inactive);
}

#[test]
fn a_misspelt_mechanism_stops_the_start_and_is_told_from_a_listener_with_a_dot() {
    let setting = "listener.name.a.plian.connections.max.reauth.ms=1";
    assert_stops(&[(setting, "plain, scram-sha-256, scram-sha-512, oauthbearer")]);
    let map = "A.PLIAN:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT";
    config(&format!("{setting} listener.security.protocol.map={map}"));
}

#[test]
fn keys_under_a_mechanism_that_are_not_looked_for_there_are_named_as_inactive() {
    for rest in [
        "gssapi.connections.max.reauth.ms",
        "plain.connection.failed.authentication.delay.ms",
        "plain.sasl.enabled.mechanisms",
        "plain.sasl.server.max.receive.size",
    ] {
        let key = format!("listener.name.sasl_ssl.{rest}");
        let config = config(&format!("listeners=SASL_SSL://:1 {key}=5000"));
        assert_eq!(config.inactive, [key.as_str()]);
    }
}

#[test]
fn default_cores_are_up_to_eight_physical_ones_with_one_spare_above_four() {
    let cores = |machine| config_on(&machine, "").unwrap().cores;
    assert_eq!(cores(machine(1)), [0]);
    assert_eq!(cores(machine(4)), [0, 1, 2, 3]);
    assert_eq!(cores(machine(5)), [1, 2, 3, 4]);
    assert_eq!(cores(machine(64)), [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(
        cores(Machine {
            cpu_quota: 2,
            ..machine(4)
        }),
        [0, 1]
    );
    assert_eq!(
        cores(Machine {
            memory_bytes: 400 << 20,
            ..machine(4)
        }),
        [0, 1, 2]
    );
}

#[test]
fn cores_are_listed_as_for_taskset() {
    assert_eq!(config("cores=3").cores, [3]);
    assert_eq!(config("cores=0-2,0,0").cores, [0, 1, 2, 0, 0]);
    assert_eq!(config("cores=0-3:2").cores, [0, 2]);
    assert_eq!(
        config("cores=0,0 memory.bytes=67108864").memory_bytes,
        64 << 20
    );
    assert_stops(&[
        ("cores=4", "may not run on CPU 4"),
        ("cores=2-1", "such as"),
        ("cores=0-3:0", "such as"),
        ("cores=", "such as"),
        ("cores=0,0 memory.bytes=67108863", "at least 67108864"),
        (&format!("cores={}", "0,".repeat(1025)), "at most 1024"),
    ]);
}

#[test]
fn log_dirs_win_over_log_dir_and_hold_no_directory_twice() {
    assert_eq!(
        config("log.dir=/a,/b").log_dirs,
        ["/a", "/b"].map(PathBuf::from)
    );
    let both = config("log.dirs=./a log.dir=/b metadata.log.dir=a/");
    assert_eq!(both.log_dirs, [Path::new("./a")]);
    assert_eq!(both.metadata_log_dir, both.log_dirs[0]);
    assert_eq!(both.inactive, ["log.dir"]);
    assert_stops(&[
        ("log.dirs=a,b,./a/", "twice"),
        ("log.dirs=,", "At least one"),
    ]);
}
