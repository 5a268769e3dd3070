use super::*;

/// The keys and values of the combined-mode file in Kafka 4's distribution.
const KAFKA: &str = "\
# A broker and a controller
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093

listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\
SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

fn load(bytes: impl AsRef<[u8]>, overrides: &[&str]) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let overrides: Vec<_> = overrides.iter().map(|text| text.to_string()).collect();
    let mut config = Config::load(Some(file.path()), &overrides).map_err(|e| e.to_string())?;
    // These are kept as they were spelled only to be described; other fields hold their meaning.
    let is_spelling = |key: &str| key.contains("listener") || key.contains("quorum");
    config.values.given.retain(|key, _| !is_spelling(key));
    Ok(config)
}

#[track_caller]
fn assert_file_stops(bytes: impl AsRef<[u8]>, words: &str) {
    let message = load(bytes, &[]).unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[test]
fn kafkas_own_file_loads_and_its_idle_keys_are_named() {
    let config = load(KAFKA, &[]).unwrap();
    assert_eq!(config.log_dirs, [Path::new("/tmp/kraft-combined-logs")]);
    let [listener] = &config.listeners[..] else {
        panic!("{:?}", config.listeners)
    };
    assert_eq!(
        (&*listener.bind_host, &*listener.advertised_host),
        ("", "localhost")
    );
    assert_eq!(config.controller_listeners[0].port, 9093);
    let is_inactive = |key: &str| config.inactive.contains(&key.into());
    assert!(is_inactive("num.io.threads") && !is_inactive("log.retention.hours"));
    assert!(is_inactive("share.coordinator.state.topic.min.isr"));
    assert!(!is_inactive("log.segment.bytes") && !is_inactive("node.id"));

    let with_voters = KAFKA.replace("bootstrap.servers=", "voters=1@");
    let with_voters = load(with_voters, &[]).unwrap();
    assert_eq!(with_voters.quorum.seeds[0].to_string(), "1@localhost:9093");
    assert_eq!(with_voters.listeners, config.listeners);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = format!("{KAFKA}broker.rack=Zürich\nwrite.behind=true\n");
    let expected = load(&clean, &[]).unwrap();
    assert_eq!(expected.broker_rack.as_deref(), Some("Zürich"));
    for saved in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', " \t\r\n\r\n  "),
        clean.replace('=', " = ").replace(',', " , "),
        clean.replace(',', ",\\\r\n    "),
        clean
            .replace("true", "TRUE")
            .replace("=broker,", "=Broker,"),
        clean.replace("PLAINTEXT", "plaintext"),
        clean.replace('ü', "\\u00fc"),
        format!("\u{feff}{clean}"),
        format!("# from C:\\users\\me\n{clean}"),
        format!("{}\\", clean.trim_end()),
    ] {
        assert_eq!(load(&saved, &[]).as_ref(), Ok(&expected), "{saved}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(load(utf16, &[]), Ok(expected));
}

#[test]
fn the_last_value_of_a_key_counts_and_the_command_line_comes_last() {
    let file = "num.partitions=junk\nnum.partitions=2\nnode.id=3\n";
    let config = load(file, &["node.id = 4", "broker.rack=a=b"]).unwrap();
    assert_eq!((config.num_partitions, config.node_id), (2, NodeId(4)));
    assert_eq!(config.broker_rack.as_deref(), Some("a=b"));
}

#[test]
fn an_error_in_a_file_names_its_line() {
    assert_file_stops("\r\n# note\r\nnode.id=x\r\n", "line 3: Invalid value x for");
    assert_file_stops("\nlog.dirs=C:\\users\n", "line_number = 2");
}

#[test]
fn a_value_that_would_be_taken_too_literally_stops_the_start() {
    assert_file_stops("log.dirs=\"/data\"", "Quotes");
    assert_file_stops("log.dirs=/data # fast disk", "comment");
    assert_file_stops("log.dirs=${env:DATA}", "not expanded");
    assert_file_stops("log.dirs=~/data", "shell");
    assert_file_stops("log.dirs=C:\\temp", "control character");
    assert_file_stops(b"log.dirs=/donn\xe9es", "not UTF-8");
}

#[test]
fn a_missing_or_huge_file_is_named_with_the_cause() {
    let error = Config::load(Some(Path::new("/no/such.properties")), &[]).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("\"/no/such.properties\": No such file")
    );
    assert_file_stops("#".repeat(2 << 20), "at most 1048576 bytes");
}

#[test]
fn secrets_appear_in_no_message() {
    for (file, overrides, words) in [
        ("ssl.key.password=hunter2", &[][..], "ssl.key.password"),
        ("ssl.key.password=${file:hunter2}", &[], "not expanded"),
        (
            "ssl.key.pasword=hunter2",
            &[],
            "nearest valid one is ssl.key.password",
        ),
        ("sasl.jaas.config=hunter2", &[], "sasl.jaas.config"),
        ("ssl.keystore.key=-----BEGIN\nhunter2+/\n", &[], "line 2"),
        (
            "",
            &["ssl.key.password:hunter2=="],
            "ssl.key.password is not followed by =",
        ),
    ] {
        let outcome = format!("{:?}", load(file, overrides));
        assert!(
            outcome.contains(words) && !outcome.contains("hunter2"),
            "{outcome}"
        );
    }
}

#[test]
fn a_message_is_one_short_line_whatever_the_file_holds() {
    let message = load(format!("node.id=a\\nb{}", "c".repeat(9000)), &[]).unwrap_err();
    assert!(
        message.contains("a\\nb") && message.len() < 500,
        "{message}"
    );
}
