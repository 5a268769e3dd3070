//! Each failure has a typed error that names its cause.

use std::{error::Error as _, fs, net::TcpListener, sync::mpsc};

use bobbin::client::{
    Config, Error, Producer, Verbatim,
    producer::{Builder, Record},
};
use kafka_protocol::ResponseError;

use super::{NO_HURRY, producer, record};
use crate::{
    eventually,
    mock::{Fate, Mock},
    rig::config,
};

#[test]
fn an_oversized_record_names_the_limit_and_spoils_nothing() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    for setting in ["max.request.size", "buffer.memory"] {
        let producer = producer(&config(&mock.address(), &[(setting, "1000")]));
        let send = |len| producer.send(record("t", &"v".repeat(len)))?.wait();
        let error = send(931).unwrap_err();
        assert!(matches!(error, Error::RecordTooLarge { .. }));
        let expected = format!("the record takes 1001 bytes, and {setting} is 1000");
        assert_eq!(error.to_string(), expected);
        send(930).unwrap();
    }
}

#[test]
fn an_exhausted_pool_fails_the_record_and_recovers() {
    let mock = Mock::new(1, |_, _| Fate::Refuse(ResponseError::NotEnoughReplicas));
    let settings = [
        ("buffer.memory", "3000"),
        ("batch.size", "1000"),
        ("max.block.ms", "100"),
    ];
    let producer = producer(&config(&mock.address(), &settings));
    eventually("it is known", || {
        producer.partition_count("t").wait().is_ok()
    });
    let value = "v".repeat(900);
    let send = || producer.send_and_forget(record("t", &value));
    (0..3).for_each(|_| send().unwrap());
    assert!(matches!(
        send(),
        Err(Error::BufferFull { memory: 3_000, .. })
    ));
    assert!(producer.metrics().buffer_wait.max >= 99_000);

    mock.state().script = Box::new(|_, _| Fate::Store);
    producer.flush().wait().unwrap();
    send().unwrap();
    producer.flush().wait().unwrap();
    assert_eq!(mock.state().logs[0].values.len(), 4);
}

#[test]
fn a_failed_serializer_leaves_nothing_of_its_record_behind() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    let even_only = |number: &u8, out: &mut Vec<u8>| {
        out.push(*number);
        number.is_multiple_of(2).then_some(()).ok_or("it is odd")
    };
    let builder = Builder::<str, u8>::new(Verbatim, even_only);
    let producer = builder.build(&config(&mock.address(), &[])).unwrap();
    let send = |number| producer.send(Record::to("t").value(&number))?.wait();

    let error = send(1).unwrap_err();
    assert!(matches!(error, Error::Serialize("value", _)));
    assert_eq!(error.source().unwrap().to_string(), "it is odd");
    send(2).unwrap();
    assert_eq!(mock.state().logs[0].values, [[2]]);
}

/// Under load the time may be up before the first attempt has ended.
fn await_cause(producer: &Producer<str, str>, record: Record<str, str>, is_it: fn(&Error) -> bool) {
    eventually("the cause is named", || match producer.send(record) {
        Err(Error::Expired { last, .. }) => last.is_some_and(|cause| is_it(&cause)),
        other => panic!("{other:?}"),
    });
}

#[test]
fn an_unreachable_broker_a_silent_one_and_a_missing_partition_are_named() {
    let brief = [("max.block.ms", "300"), ("request.timeout.ms", "100")];
    let to = |address: &str| producer(&config(address, &brief));
    let record = record("t", "v");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    await_cause(&to(&address), record, |it| matches!(it, Error::Timeout(..)));
    // Bound, so that nobody else gets the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap().to_string();
    await_cause(&to(&address), record, |it| matches!(it, Error::Connect(..)));
    let mock = Mock::new(1, |_, _| Fate::Store);
    let is_missing = |it: &Error| matches!(it, Error::NoSuchPartition(_, 1));
    await_cause(&to(&mock.address()), record.partition(1), is_missing);
}

#[test]
fn a_record_expires_with_the_last_refusal_and_the_next_is_stored() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    let settings = [
        ("delivery.timeout.ms", "600"),
        ("request.timeout.ms", "500"),
    ];
    let producer = producer(&config(&mock.address(), &settings));
    let send = |value| producer.send(record("t", value)).unwrap().wait();
    eventually("one is stored", || send("first").is_ok());

    mock.state().script = Box::new(|_, _| Fate::Refuse(ResponseError::NotEnoughReplicas));
    eventually("the cause is named", || {
        let error = send("lost").unwrap_err();
        assert_eq!(error.to_string(), "cannot deliver to t-0 within 600ms");
        error.code() == Some(ResponseError::NotEnoughReplicas)
    });
    mock.state().script = Box::new(|_, _| Fate::Store);
    eventually("another is stored", || send("last").is_ok());
    assert_eq!(mock.state().logs[0].values.last().unwrap(), b"last");
}

#[test]
fn a_refused_login_fails_without_waiting_for_a_timeout() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    let settings = [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "alice"),
        ("sasl.password", "wrong"),
    ];
    let producer = producer(&config(&mock.address(), &settings));
    let error = producer.send(record("t", "v")).unwrap_err();
    assert!(matches!(error, Error::Login(..)), "{error:?}");
    assert_eq!(error.code(), Some(ResponseError::SaslAuthenticationFailed));
}

#[test]
fn garbled_replies_end_in_outcomes_and_never_stop_the_producer() {
    let mock = Mock::new(2, |_, _| Fate::Store);
    let mut dice = fastrand::Rng::with_seed(7);
    let mut garble = move |frame: &mut Vec<u8>| {
        let at = dice.usize(8..frame.len());
        match dice.u8(..4) {
            0 => frame[at] = dice.u8(..),
            1 => {
                frame.truncate(at);
                frame[..4].copy_from_slice(&(at as u32 - 4).to_be_bytes());
            }
            _ => {}
        }
    };
    // A changed address would send the producer elsewhere, so those replies are only cut short.
    mock.state().garble = Box::new(move |frame| {
        let whole = frame.clone();
        garble(frame);
        if frame.len() == whole.len() && whole.windows(9).any(|it| it == b"127.0.0.1") {
            *frame = whole;
        }
    });
    let settings = [
        ("delivery.timeout.ms", "100"),
        ("request.timeout.ms", "100"),
        ("max.block.ms", "100"),
        ("linger.ms", "0"),
        ("retry.backoff.ms", "0"),
        ("reconnect.backoff.ms", "0"),
        ("enable.idempotence", "false"),
    ];
    let mut malformed = 0;
    eventually("many replies were malformed", || {
        // A garbled list of versions spoils its connection for good.
        let producer = producer(&config(&mock.address(), &settings));
        for _ in 0..8 {
            let outcome = producer.send(Record::to("t").value("v"));
            let outcome = outcome.and_then(|delivery| delivery.wait());
            assert!(!matches!(outcome, Err(Error::Stopped)));
            malformed += usize::from(matches!(outcome, Err(Error::Malformed(..))));
        }
        malformed >= 40
    });
}

#[test]
fn a_callback_that_panics_or_waits_harms_no_other() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    let producer = std::sync::Arc::new(producer(&config(&mock.address(), &[NO_HURRY])));
    let (inner, (done, waited)) = (producer.clone(), mpsc::channel());
    let record = record("t", "v");
    producer
        .send_with(record, |_| panic!("on purpose"))
        .unwrap();
    let waits = move |_| done.send(inner.flush().wait()).unwrap();
    producer.send_with(record, waits).unwrap();
    producer.flush().wait().unwrap();
    assert!(matches!(waited.recv().unwrap(), Err(Error::Usage(_))));
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let refusal = |settings: &[_]| {
        Producer::new(&config("a:1", settings))
            .unwrap_err()
            .to_string()
    };
    let cases: [(&[_], _); 10] = [
        (&[("linger.ms", "soon")], "linger.ms cannot be \"soon\""),
        (&[("compression.type", "zip")], "none, gzip, snappy"),
        (&[("compression.gzip.level", "0")], "from 1 to 9, or -1"),
        (&[("compression.zstd.level", "23")], "from -131072 to 22"),
        (
            &[("compression.type", "lz4"), ("compression.lz4.level", "12")],
            "only LZ4's fast encoder",
        ),
        (&[("bootstrap.servers", "a")], "expected HOST:PORT"),
        (&[("delivery.timeout.ms", "9")], "at least linger.ms plus"),
        (
            &[("security.protocol", "SASL_PLAINTEXT")],
            "sasl.mechanism must be set",
        ),
        (
            &[("transactional.id", "t"), ("acks", "1")],
            "needs acks=all",
        ),
        (
            &[("enable.idempotence", "true"), ("retries", "0")],
            "needs retries",
        ),
    ];
    for (settings, expected) in cases {
        assert!(
            refusal(settings).contains(expected),
            "{}",
            refusal(settings)
        );
    }
}

#[test]
fn a_file_as_editors_save_it_is_read_and_a_typo_is_located() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        "\u{feff}# C:\\users\r\n\r\n Linger.ms = 7 \r\nacks: ALL",
    )
    .unwrap();
    let config = Config::from_file(&file).unwrap();
    assert_eq!(config.get("linger.ms"), Some("7"));
    Producer::new(&config.with("bootstrap.servers", " a:1, b:2,").unwrap()).unwrap();

    fs::write(&file, "acks=1\nsasl.pasword=secret\n").unwrap();
    let error = Config::from_file(&file).unwrap_err().to_string();
    let expected = "line 2: \"sasl.pasword\" is not a client setting; did you mean sasl.password?";
    assert!(error.ends_with(expected), "{error}");
}
