//! Clients that ask too much of a node with little memory, beside one that behaves.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use bobbin::batch::{Builder, Codec};
use bobbin::model::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::produce_request::PartitionProduceData;
use kafka_protocol::messages::*;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::client::{BY_NAME, batch_of, fetch_request, idempotent_batch, name, produce_request};
use crate::connection::frame;
use crate::node::{Node, PORT};
use crate::{PATIENCE, eventually};

const MEMORY: u64 = 64 << 20;

/// The largest request that this allows.
const REQUEST: u32 = 6 << 20;

/// Address space that is mostly never touched: helper threads' stacks, and decoders' windows.
const UNTOUCHED: u64 = 64 << 20;

/// A node, and a client of it that writes and reads small and large records in turn.
struct Scene<'a> {
    node: &'a Node,
    rounds: &'a AtomicUsize,
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Fails if the node's resident memory ever passes `memory`. The kernel refuses it much more.
fn play(memory: u64, story: impl FnOnce(&Scene)) {
    let hard = getrlimit(Resource::Nofile).maximum;
    let limit = |both| Rlimit {
        current: both,
        maximum: both,
    };
    setrlimit(Resource::Nofile, limit(hard)).unwrap();
    let mut node = Node::new(1);
    node.set(&format!("memory.bytes={memory}")).start();
    let cap = node.size("VmData") + memory + UNTOUCHED;
    prlimit(Some(node.pid()), Resource::Data, limit(Some(cap))).unwrap();
    let mut client = node.client(0);
    client.create("good", 1, &[]);
    client.create("t", 1, &[]);
    let (rounds, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for offset in (0..).take_while(|_| !is_over.load(Relaxed)) {
                let batch = batch_of(&vec![7; [100, 300_000][offset as usize % 2]]);
                assert_eq!(client.produce("good", 0, batch.clone()), Ok(offset));
                let fetched = client.fetch(&fetch_request("good", 0, offset));
                assert_eq!(fetched.records.unwrap().len(), batch.len());
                assert_eq!(client.leaders("good"), [1]);
                rounds.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(20));
            }
        });
        let _over = SetOnDrop(&is_over);
        let scene = Scene {
            node: &node,
            rounds: &rounds,
        };
        scene.see_progress();
        story(&scene);
        scene.see_progress();
    });
    // The program's own pages are the kernel's to drop.
    let peak = node.size("VmHWM") - node.size("RssFile");
    println!("The node's memory peaked at {} MiB", peak >> 20);
    assert!(peak <= memory, "{peak} bytes");
}

impl Scene<'_> {
    /// With a small and a large record from start to end.
    #[track_caller]
    fn see_progress(&self) {
        let enough = self.rounds.load(Relaxed) + 3;
        eventually("the client goes on", || self.rounds.load(Relaxed) >= enough);
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect((self.node.host, PORT)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Connections that have sent as much of `bytes` as the kernel took, and never read.
    fn crowd(&self, count: usize, bytes: &[u8]) -> Vec<TcpStream> {
        let join = |_| {
            let mut stream = self.connect();
            stream.set_nonblocking(true).unwrap();
            // It fails when the node reads no more, or has closed the connection.
            let _ = stream.write_all(bytes);
            stream
        };
        (0..count).map(join).collect()
    }

    /// The reply's bytes, or none if the node closes the connection.
    fn exchange(&self, bytes: &[u8]) -> Vec<u8> {
        let (mut stream, mut reply) = (self.connect(), Vec::new());
        let _ = stream.write_all(bytes);
        let _ = stream.shutdown(Shutdown::Write);
        if let Err(error) = stream.read_to_end(&mut reply) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        reply
    }

    #[track_caller]
    fn see_evictions(&self) {
        let evicted = || self.node.metric("bobbin_connections_evicted") > 0.0;
        eventually("a holder loses its memory", evicted);
    }
}

fn start_of_frame(claimed: u32, sent: usize) -> Vec<u8> {
    [&claimed.to_be_bytes()[..], &vec![0; sent]].concat()
}

#[test]
fn oversized_and_half_sent_requests_hold_nobody_up() {
    play(MEMORY, |scene| {
        for claimed in [REQUEST + 1, 200 << 20, u32::MAX] {
            let mut stream = scene.connect();
            stream.write_all(&claimed.to_be_bytes()).unwrap();
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
        let _stalled = [(100_000, 50_000), (1_000_000, 900_000), (5 << 20, 2 << 20)]
            .map(|(claimed, sent)| scene.crowd(100, &start_of_frame(claimed, sent)));
        scene.see_evictions();
        scene.see_progress();
        // Neither does a newcomer wait behind them all.
        let batch = batch_of(&vec![0; 900_000]);
        assert_eq!(scene.node.client(0).produce("t", 0, batch), Ok(0));
    });
}

#[test]
fn senders_that_trickle_hold_nobody_up() {
    play(MEMORY, |scene| {
        let mut slow = scene.crowd(200, &start_of_frame(1_000_000, 10_000));
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    slow.retain_mut(|stream| stream.write(&[0; 100]).is_ok());
                    thread::sleep(Duration::from_millis(100));
                }
            });
            let _over = SetOnDrop(&is_over);
            scene.see_evictions();
            scene.see_progress();
        });
    });
}

#[test]
fn consumers_that_never_read_hold_nobody_up() {
    play(MEMORY, |scene| {
        // These are sent from memory, where larger ones would come from the page cache.
        let mut client = scene.node.client(0);
        client.create("many", 16, &[]);
        let mut request = fetch_request("many", 0, 0);
        let partition = request.topics[0].partitions.remove(0);
        for index in 0..16 {
            (client.produce("many", index, batch_of(&[0; 60_000]))).unwrap();
            (request.topics[0].partitions).push(partition.clone().with_partition(index));
        }
        let _deaf = scene.crowd(60, &frame(&request, BY_NAME, 1).repeat(50));
        scene.see_evictions();
        scene.see_progress();
        assert_eq!(scene.node.metric("bobbin_connections_expired"), 0.0);
    });
}

#[test]
fn replies_that_nobody_reads_stay_within_the_budget() {
    play(MEMORY, |scene| {
        let topic = DescribeConfigsResource::default()
            .with_resource_type(2)
            .with_resource_name("t".into())
            .with_configuration_keys(None);
        let describe = DescribeConfigsRequest::default()
            .with_include_documentation(true)
            .with_resources(vec![topic; 2000]);
        let _admins = scene.crowd(20, &frame(&describe, 4, 1).repeat(3));
        let mut produce = produce_request("t", 0, Vec::new());
        produce.topic_data[0].partition_data = vec![PartitionProduceData::default(); 5000];
        let _producers = scene.crowd(20, &frame(&produce, BY_NAME, 1).repeat(20));
        scene.see_evictions();
        scene.see_progress();
    });
}

#[test]
fn long_topic_names_in_unread_replies_stay_within_the_budget() {
    play(MEMORY, |scene| {
        let topic = |letter: char| produce_request(&letter.to_string().repeat(30_000), 0, vec![]);
        let mut request = topic('a');
        (request.topic_data).extend(('b'..='t').flat_map(|letter| topic(letter).topic_data));
        let requests = frame(&request, BY_NAME, 1).repeat(80);
        thread::scope(|scope| {
            for _ in 0..4 {
                // The write fails when the connection is evicted.
                scope.spawn(|| drop(scene.connect().write_all(&requests)));
            }
            scene.see_evictions();
        });
    });
}

#[test]
fn a_producer_that_waits_behind_its_own_refusals_gives_them_up() {
    play(MEMORY, |scene| {
        let mut request = produce_to_all("missing", 5500, idempotent_batch(0, b"a"));
        // What is remembered of the first request leaves no room for the second.
        scene.exchange(&frame(&request, BY_NAME, 1).repeat(2));
        scene.see_evictions();
        request.topic_data[0].partition_data.truncate(1000);
        let reply = scene.node.client(0).call(&request, BY_NAME);
        assert_eq!(reply.responses[0].partition_responses.len(), 1000);
    });
}

#[test]
fn fetch_sessions_and_long_polls_stay_within_the_budget() {
    play(MEMORY, |scene| {
        let mut request = fetch_request("t", 0, 0).with_session_epoch(0);
        let partition = |index| FetchPartition::default().with_partition(index);
        request.topics[0].partitions = (0..3000).map(partition).collect();
        let mut client = scene.node.client(0);
        let opened = (0..12).filter(|_| client.call(&request, BY_NAME).session_id != 0);
        assert!((1..4).contains(&opened.count()));

        let forever = request.with_min_bytes(1).with_max_wait_ms(i32::MAX);
        let _parked = scene.crowd(100, &frame(&forever, BY_NAME, 1));
        scene.see_evictions();
        scene.see_progress();
    });
}

/// A request that begins with `skipped` bytes of empty fields, and then claims `count` elements.
/// Up to 20,000 follow, each a name of its own and, with `lists`, an empty list.
fn claim(key: ApiKey, version: i16, (skipped, lists): (usize, bool), count: u32) -> Vec<u8> {
    let mut body = [(key as i16).to_be_bytes(), version.to_be_bytes()].concat();
    body.extend([0; 6]);
    let is_flexible = key.request_header_version(version) >= 2;
    if is_flexible {
        body.push(0);
        body.extend(vec![1; skipped]);
        let more = |shift| if shift < 28 { 0x80 } else { 0 };
        let count = count + 1;
        body.extend([0, 7, 14, 21, 28].map(|shift| (count >> shift) as u8 & 0x7f | more(shift)));
    } else {
        body.extend(vec![0; skipped]);
        body.extend(count.to_be_bytes());
    }
    let (before, after): (&[u8], &[u8]) = match (is_flexible, lists) {
        (true, true) => (&[6], &[1, 0]),
        (true, false) => (&[6], &[]),
        (false, true) => (&[0, 5], &[0; 4]),
        (false, false) => (&[0, 5], &[]),
    };
    for element in 0..count.min(20_000) {
        // No topic can have such a name, so none is created.
        let name = [0, 4, 8, 12, 16].map(|shift| b' ' + (element >> shift) as u8 % 16);
        body.extend_from_slice(before);
        body.extend_from_slice(&name);
        body.extend_from_slice(after);
    }
    body.resize(body.len() + 32 + count as usize % (1 << 21), 0);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

#[test]
fn huge_array_counts_in_every_api_stay_within_the_budget() {
    play(MEMORY, |scene| {
        let apis = (scene.node.client(0)).call(&ApiVersionsRequest::default(), 0);
        let long_replies = AtomicUsize::new(0);
        let try_api = |api: &api_versions_response::ApiVersion| {
            let key = ApiKey::try_from(api.api_key).unwrap();
            for version in [api.min_version, api.max_version] {
                let shapes = [0, 2, 4, 5, 17].map(|skipped| [(skipped, true), (skipped, false)]);
                let moderate = shapes.into_iter().flatten().map(|shape| (shape, 2000));
                let huge = [5000, 1_000_000, 0x7fe0_0000].map(|count| ((0, true), count));
                for (shape, count) in moderate.chain(huge) {
                    let reply = scene.exchange(&claim(key, version, shape, count));
                    long_replies.fetch_add(usize::from(reply.len() > 3000), Relaxed);
                }
            }
        };
        thread::scope(|scope| {
            for some in apis.api_keys.chunks(8) {
                scope.spawn(|| some.iter().for_each(try_api));
            }
        });
        let decoded = long_replies.into_inner();
        assert!(decoded > 20, "only {decoded} were decoded");
    });
}

/// A batch of records that each have 2.5 MiB of zeroes.
fn dense(codec: Codec, records: i64) -> Vec<u8> {
    let (zeroes, mut builder) = (vec![0; 5 << 19], Builder::new(codec));
    for time in 1..=records {
        builder.record(Timestamp(Timestamp::now().0 + time), None, Some(&zeroes));
    }
    builder.finish()
}

/// A Produce request with this batch for each of so many partitions.
fn produce_to_all(topic: &str, partitions: i32, batch: Vec<u8>) -> ProduceRequest {
    let mut request = produce_request(topic, 0, batch);
    let data = &mut request.topic_data[0].partition_data;
    let first = data.remove(0);
    data.extend((0..partitions).map(|index| first.clone().with_index(index)));
    request
}

/// So many batches for the topic `compacted`, which refuses each record at far greater length.
fn keyless_records(batches: i32) -> ProduceRequest {
    let mut builder = Builder::new(Codec::None);
    for _ in 0..100 {
        builder.record(Timestamp::now(), None, None);
    }
    let mut request = produce_to_all("compacted", batches, builder.finish());
    for data in &mut request.topic_data[0].partition_data {
        data.index = 0;
    }
    request
}

#[test]
fn refusals_name_one_bad_record_when_there_is_no_memory_for_all() {
    play(MEMORY, |scene| {
        let mut client = scene.node.client(0);
        client.create("compacted", 1, &[("cleanup.policy", "compact")]);
        let reply = client.call(&keyless_records(1000), BY_NAME);
        let results = &reply.responses[0].partition_responses;
        let named = [0, 999].map(|place| results[place].record_errors.len());
        assert_eq!(named, [100, 1]);
    });
}

#[test]
fn the_largest_requests_of_every_kind_at_once_stay_within_the_budget() {
    let mut fetch = fetch_request("t", 0, 0)
        .with_min_bytes(1)
        .with_max_wait_ms(i32::MAX);
    let partition = |index| FetchPartition::default().with_partition(index);
    fetch.topics[0].partitions = (0..4000).map(partition).collect();
    let bomb = produce_request("t", 0, dense(Codec::Snappy, 2));
    let produce = |topic, partitions, batch| {
        frame(&produce_to_all(topic, partitions, batch), BY_NAME, 1).repeat(3)
    };
    let requests = [
        start_of_frame(REQUEST - 4, REQUEST as usize - 100),
        produce("t", 6000, Vec::new()),
        produce("wide", 100, batch_of(&[0; 60_000])),
        frame(&keyless_records(6000), BY_NAME, 1),
        frame(&fetch, BY_NAME, 1),
        frame(&bomb, BY_NAME, 1).repeat(2),
    ];
    play(MEMORY, |scene| {
        let mut client = scene.node.client(0);
        client.create("wide", 100, &[]);
        client.create("compacted", 1, &[("cleanup.policy", "compact")]);
        let send = |bytes: &[u8]| {
            let mut stream = scene.connect();
            // It fails if the connection is evicted.
            let _ = stream.write_all(bytes);
            stream
        };
        let _held = thread::scope(|scope| {
            let senders = requests
                .each_ref()
                .map(|bytes| scope.spawn(|| [send(bytes), send(bytes)]));
            senders.map(|sender| sender.join().unwrap())
        });
        scene.see_evictions();
        scene.see_progress();
    });
}

#[test]
fn decompression_bombs_are_refused_and_dense_batches_are_searched() {
    play(MEMORY, |scene| {
        thread::scope(|scope| {
            for codec in [Codec::Zstd, Codec::Lz4, Codec::Snappy, Codec::Gzip] {
                scope.spawn(move || {
                    let (mut client, bomb) = (scene.node.client(0), dense(codec, 3));
                    assert!(bomb.len() < 1 << 20);
                    let refusal = client.produce("t", 0, bomb);
                    assert_eq!(refusal, Err(ResponseError::MessageTooLarge.code()));
                });
            }
        });
        let mut client = scene.node.client(0);
        assert_eq!(client.produce("t", 0, dense(Codec::Zstd, 2)), Ok(0));
        let latest = ListOffsetsPartition::default().with_timestamp(-3);
        let topic = ListOffsetsTopic::default().with_name(name("t"));
        let topics = vec![topic.with_partitions(vec![latest])];
        let found = client.call(&ListOffsetsRequest::default().with_topics(topics), 7);
        assert_eq!(found.topics[0].partitions[0].offset, 1);
    });
}

#[test]
fn an_idle_connection_takes_at_most_8_kb() {
    let files = getrlimit(Resource::Nofile).maximum.unwrap();
    let count = (files / 2 - 100).min(10_000);
    play(640 << 20, |scene| {
        let before = scene.node.size("RssAnon");
        let request = frame(&ApiVersionsRequest::default(), 0, 1);
        let mut idle = Vec::new();
        while idle.len() < count as usize {
            for mut stream in scene.crowd(100.min(count as usize - idle.len()), &request) {
                stream.set_nonblocking(false).unwrap();
                stream.read_exact(&mut [0; 4]).unwrap();
                idle.push(stream);
            }
        }
        scene.see_progress();
        // The other client's buffers are no part of it.
        let grown = (scene.node.size("RssAnon") - before).saturating_sub(4 << 20);
        println!("Each of {count} connections takes {} bytes", grown / count);
        assert!(grown / count <= 8000);
    });
}

#[test]
fn a_connection_that_falls_silent_gives_its_buffer_back_and_goes_on() {
    let mut node = Node::new(1);
    node.start();
    node.client(0).create("t", 1, &[]);
    // It is refused, so that no tail holds it.
    let request = produce_request("missing", 0, batch_of(&[0; 100_000]));
    let mut clients = Vec::from_iter((0..20).map(|_| node.client(0)));
    let memory = || node.metric("bobbin_memory_bytes");
    eventually("busy connections have large buffers", || {
        for client in &mut clients {
            client.call(&request, BY_NAME);
        }
        memory() > 2e6
    });
    eventually("idle ones have none", || memory() < 20.0 * 4096.0);
    for (offset, client) in (0..).zip(&mut clients) {
        assert_eq!(client.produce("t", 0, batch_of(b"a")), Ok(offset));
    }
}

#[test]
fn connections_wait_that_there_is_no_memory_for() {
    play(32 << 20, |scene| {
        let _idle = scene.crowd(520, &[]);
        eventually("some wait", || scene.node.log().contains("Clients wait"));
        scene.see_progress();
        assert_eq!(scene.node.metric("bobbin_connections{"), 512.0);
    });
}
