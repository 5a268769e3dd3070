//! Brokers that are not there or answer nonsense, and calls that make no sense.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use bobbin::client::Error;
use fastrand::Rng;
use kafka_protocol::messages::ApiKey;
use parking_lot::Mutex;

use super::*;
use crate::rig::{config, unique};

#[test]
fn an_unreachable_broker_fails_polls_and_commits_with_the_cause() {
    // Bound, so that nobody else can listen there.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let settings = [("group.id", "g"), ("default.api.timeout.ms", "500")];
    let start = || Consumer::new(&config(&address, &settings)).unwrap();
    let (mut member, mut loner, all) = (start(), start(), partitions("t", 1));
    member.subscribe(["t"]).unwrap();
    loner.assign(&all).unwrap();
    for consumer in [&mut member, &mut loner] {
        let said = format!("{:#}", anyhow::Error::from(next_error(consumer)));
        let cause = format!("within 500ms: cannot connect to {address}: Connection refused");
        assert!(said.contains(&cause), "{said}");
    }
    let commit = loner.commit_offsets([(all[0].clone(), bobbin::model::Offset(1).into())]);
    assert!(matches!(commit.wait(), Err(Error::Expired { .. })));
    member.close().wait().unwrap();
}

#[test]
fn calls_that_make_no_sense_say_why() {
    let rig = Rig::shared();
    let mut loner = consumer(&rig, &[]);
    let mut member = consumer(&rig, &[&[("group.id", "g")]]);
    member.subscribe(["t"]).unwrap();
    for (outcome, said) in [
        (
            loner.poll(MOMENT).wait().map(drop),
            "a poll needs a subscription or an assignment",
        ),
        (loner.subscribe(["t"]), "group.id must be set"),
        (loner.commit().wait(), "group.id must be set"),
        (
            member.assign(&partitions("t", 1)),
            "unsubscribe before assigning partitions",
        ),
        (member.subscribe([""]), "\"\" cannot be the name of a topic"),
        (
            member.subscribe_pattern("a)|(b"),
            "the pattern is not a regular expression",
        ),
    ] {
        assert_eq!(outcome.unwrap_err().to_string(), said);
    }
}

/// Stands between a consumer and every broker, and spoils replies.
struct Relay {
    /// Each broker's port, and the one that stands in for it.
    ports: Vec<([u8; 4], [u8; 4])>,
    random: Rng,
    /// By API key.
    spoiled: BTreeMap<i16, usize>,
}

fn read_frame(socket: &mut TcpStream) -> Option<Vec<u8>> {
    let mut frame = vec![0; 4];
    socket.read_exact(&mut frame).ok()?;
    frame.resize(4 + u32::from_be_bytes(*frame.first_chunk()?) as usize, 0);
    socket.read_exact(&mut frame[4..]).ok()?;
    Some(frame)
}

fn relay(mut client: TcpStream, mut broker: TcpStream, relay: &Mutex<Relay>) -> Option<()> {
    loop {
        let request = read_frame(&mut client)?;
        broker.write_all(&request).ok()?;
        let mut reply = read_frame(&mut broker)?;
        let (key, relay) = (
            i16::from_be_bytes([request[4], request[5]]),
            &mut *relay.lock(),
        );
        // Replies with addresses stay sound, or the consumer would dial who knows what.
        if let ApiKey::Metadata | ApiKey::FindCoordinator = ApiKey::try_from(key).ok()? {
            for at in 8..reply.len() - 3 {
                if let Some((_, own)) = relay.ports.iter().find(|it| it.0 == reply[at..at + 4]) {
                    reply[at..at + 4].copy_from_slice(own);
                }
            }
        } else if key != ApiKey::ApiVersions as i16 && relay.random.u8(..3) == 0 {
            let at = relay.random.usize(8..reply.len().min(150));
            reply[at] = [0, 0x7f, 0x80, 0xff, relay.random.u8(..)][relay.random.usize(..5)];
            *relay.spoiled.entry(key).or_default() += 1;
        }
        client.write_all(&reply).ok()?;
    }
}

/// Returns the address of one of the stand-ins.
fn start_relay(rig: &Rig, shared: &Arc<Mutex<Relay>>) -> String {
    let listed = rig.persist(async |cluster| cluster.refresh(Some(&[]), false).await);
    let mut address = String::new();
    for broker in listed.brokers {
        let listener = TcpListener::bind((broker.host.as_str(), 0)).unwrap();
        let own = listener.local_addr().unwrap();
        let ports = (
            broker.port.to_be_bytes(),
            i32::from(own.port()).to_be_bytes(),
        );
        shared.lock().ports.push(ports);
        address = own.to_string();
        let shared = shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let broker = TcpStream::connect((broker.host.as_str(), broker.port as u16));
                let shared = shared.clone();
                thread::spawn(move || relay(client, broker.ok()?, &shared));
            }
        });
    }
    address
}

#[test]
fn no_spoiled_reply_makes_a_consumer_panic() {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.fetch_or(thread::current().name() == Some("bobbin-consumer"), Relaxed);
        report(panic);
    }));
    let rig = Rig::shared();
    let topic = rig.topic(2, &[]);
    write(&rig, &partitions(&topic, 2), 0..3);
    let relay = Arc::new(Mutex::new(Relay {
        ports: Vec::new(),
        random: Rng::with_seed(1),
        spoiled: BTreeMap::new(),
    }));
    let address = start_relay(&rig, &relay);

    let has_seen_malformed = AtomicBool::new(false);
    under_each_protocol(|protocol| {
        eventually("each kind of reply has been spoiled", || {
            let group = unique("group");
            let own = [
                ("group.id", &*group),
                ("auto.offset.reset", "earliest"),
                ("auto.commit.interval.ms", "5"),
                ("check.crcs", "false"),
                ("fetch.max.wait.ms", "5"),
                ("retry.backoff.ms", "1"),
                ("default.api.timeout.ms", "200"),
                ("allow.auto.create.topics", "false"),
            ];
            let mut member = Consumer::new(&config(&address, &[protocol, &own].concat())).unwrap();
            member.subscribe([&topic]).unwrap();
            for _ in 0..20 {
                if let Err(Error::Malformed(..)) = member.poll(MOMENT).wait() {
                    has_seen_malformed.store(true, Relaxed);
                }
            }
            let spoiled = &relay.lock().spoiled;
            let kinds = spoiled.values().filter(|&&count| count >= 2).count();
            kinds >= 8 && has_seen_malformed.load(Relaxed)
        });
    });
    assert!(!HAS_PANICKED.load(Relaxed));
}
