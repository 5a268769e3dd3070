//! A consumer whose connections need TLS and a login.

use bobbin::client::{Consumer, Error, Producer, TopicPartition, producer::Record};

use super::{committed, next_error, read};
use crate::{certificates::Authority, nodes, rig::config};

#[test]
fn a_member_reads_and_commits_over_tls_with_sasl_and_a_refusal_has_its_type() {
    let authority = Authority::new("authority");
    let users = [
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "sasl.scram.initial.users=SCRAM-SHA-256=[name=alice,password=secret]",
    ];
    let node = nodes::start_secured(&authority, &users);
    let secured = |trusted: &Authority, password| {
        let settings = [
            ("security.protocol", "SASL_SSL"),
            ("ssl.truststore.certificates", &trusted.pem()),
            ("sasl.mechanism", "SCRAM-SHA-256"),
            ("sasl.username", "alice"),
            ("sasl.password", password),
            ("group.id", "g"),
            ("auto.offset.reset", "earliest"),
        ];
        config(&node.address(), &settings)
    };
    let member = |trusted, password| {
        let mut consumer = Consumer::new(&secured(trusted, password)).unwrap();
        consumer.subscribe(["t"]).unwrap();
        consumer
    };

    // Together they take several reads, and many TLS records.
    let producer = Producer::new(&secured(&authority, "secret")).unwrap();
    for number in 0..600 {
        let value = format!("{number:01000}");
        let record = Record::to("t").partition(0).value(value.as_bytes());
        producer.send_and_forget(record).unwrap();
    }
    producer.close().wait().unwrap();

    let mut consumer = member(&authority, "secret");
    assert_eq!(read(&mut consumer, 600), Vec::from_iter(0..600));
    consumer.commit().wait().unwrap();
    assert_eq!(
        committed(&consumer, &TopicPartition::new("t", 0)),
        Some(600)
    );

    let refusal = next_error(&mut member(&authority, "wrong"));
    assert!(matches!(refusal, Error::Login(..)), "{refusal:?}");
    let stranger = Authority::new("stranger");
    let refusal = next_error(&mut member(&stranger, "secret"));
    assert!(matches!(refusal, Error::Tls(..)), "{refusal:?}");
}
