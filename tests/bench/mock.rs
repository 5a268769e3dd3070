//! A cluster of two brokers in memory, which can be told to misbehave.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bobbin::{
    batch::{self, Builder, HEADER_BYTES, Header},
    model::{LeaderEpoch, Offset},
    protocol::{RequestHeader, decode_request, encode_response},
};
use kafka_protocol::{
    ResponseError,
    messages::{
        api_versions_response::ApiVersion,
        fetch_response::{FetchableTopicResponse, PartitionData},
        list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse},
        metadata_response::{
            MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
        },
        produce_response::{PartitionProduceResponse, TopicProduceResponse},
        *,
    },
    protocol::{Decodable, Encodable, HeaderVersion},
};

const BROKERS: usize = 2;

/// The batch of partition 0, counted from 0, at which a fault strikes.
const VICTIM: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Acknowledges the batch, and gives its offsets to the next one too.
    Lose,
    /// Leaves a hole at the batch's offsets.
    Skip,
    FlipBit,
    /// Changes one value, and makes the checksum fit.
    Rewrite,
    /// Serves the partition's batches in reverse, with offsets that rise.
    Reorder,
    Refuse,
    HangUp,
    /// Stores the batch and refuses it, and the brokers swap their partitions.
    Abdicate,
    Pause(Duration),
}

#[derive(Default)]
pub struct Log {
    pub batches: Vec<Vec<u8>>,
    end: i64,
    appends: usize,
}

pub struct State {
    fault: Fault,
    ports: [u16; BROKERS],
    producers: i64,
    swaps: usize,
    /// The partitions of the one topic, or none before it is created.
    pub logs: Vec<Log>,
}

pub struct Mock {
    pub address: String,
    pub state: Arc<Mutex<State>>,
}

impl Mock {
    /// Its threads end with the process.
    pub fn start(fault: Fault) -> Self {
        let listeners = [(); BROKERS].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners
            .each_ref()
            .map(|at| at.local_addr().unwrap().port());
        let state = Arc::new(Mutex::new(State {
            fault,
            ports,
            producers: 0,
            swaps: 0,
            logs: Vec::new(),
        }));
        for (broker, listener) in listeners.into_iter().enumerate() {
            let state = state.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let state = state.clone();
                    thread::spawn(move || serve(stream, broker, &state));
                }
            });
        }
        Self {
            address: format!("127.0.0.1:{}", ports[0]),
            state,
        }
    }
}

fn serve(mut stream: TcpStream, broker: usize, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    loop {
        let mut prefix = [0; 4];
        stream.read_exact(&mut prefix)?;
        let mut frame = vec![0; u32::from_be_bytes(prefix) as usize];
        stream.read_exact(&mut frame)?;
        let (header, body) = RequestHeader::parse(&frame).unwrap();
        let lock = || state.lock().unwrap();
        let reply = match header.api_key {
            ApiKey::ApiVersions => answer(header, body, versions),
            ApiKey::Metadata => answer(header, body, |request| lock().metadata(request)),
            ApiKey::CreateTopics => answer(header, body, |request| lock().create(request)),
            ApiKey::DeleteTopics => answer(header, body, |request| lock().delete(request)),
            ApiKey::ListOffsets => answer(header, body, |request| lock().offsets(request)),
            ApiKey::InitProducerId => answer(header, body, |request| lock().init(request)),
            ApiKey::Fetch => answer(header, body, |request| lock().fetch(request)),
            ApiKey::Produce => {
                let request: ProduceRequest = decode_request(body, header.version).unwrap();
                let (reply, fault) = lock().produce(&request, broker);
                match fault {
                    Fault::HangUp => return Ok(()),
                    Fault::Pause(time) => thread::sleep(time),
                    _ if request.acks == 0 => continue,
                    _ => {}
                }
                encode(header, &reply)
            }
            other => panic!("{other:?} is not served"),
        };
        stream.write_all(&reply)?;
    }
}

fn answer<Q: Decodable, R: Encodable + HeaderVersion>(
    header: RequestHeader,
    body: &[u8],
    handle: impl FnOnce(Q) -> R,
) -> Vec<u8> {
    encode(
        header,
        &handle(decode_request(body, header.version).unwrap()),
    )
}

fn encode<R: Encodable + HeaderVersion>(header: RequestHeader, reply: &R) -> Vec<u8> {
    let mut frame = Vec::new();
    encode_response(&mut frame, header.correlation_id, header.version, reply).unwrap();
    frame
}

/// Those of an older broker, without topic ids.
fn versions(_: ApiVersionsRequest) -> ApiVersionsResponse {
    let served = [
        (ApiKey::Produce, 7),
        (ApiKey::Fetch, 11),
        (ApiKey::ListOffsets, 4),
        (ApiKey::Metadata, 8),
        (ApiKey::CreateTopics, 4),
        (ApiKey::DeleteTopics, 4),
        (ApiKey::InitProducerId, 1),
    ];
    let api = |(key, max)| {
        ApiVersion::default()
            .with_api_key(key as i16)
            .with_max_version(max)
    };
    ApiVersionsResponse::default().with_api_keys(served.map(api).into())
}

impl State {
    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        let brokers = (0..).zip(self.ports).map(|(id, port)| {
            MetadataResponseBroker::default()
                .with_node_id(BrokerId(id))
                .with_host("127.0.0.1".into())
                .with_port(port.into())
        });
        let partitions = (0..self.logs.len()).map(|index| {
            MetadataResponsePartition::default()
                .with_partition_index(index as i32)
                .with_leader_id(BrokerId(((index + self.swaps) % BROKERS) as i32))
        });
        let mut topic = MetadataResponseTopic::default().with_partitions(partitions.collect());
        if self.logs.is_empty() {
            topic.error_code = ResponseError::UnknownTopicOrPartition.code();
        }
        let asked = request.topics.unwrap_or_default().into_iter();
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_controller_id(BrokerId(1))
            .with_topics(
                asked
                    .map(|asked| topic.clone().with_name(asked.name))
                    .collect(),
            )
    }

    fn create(&mut self, request: CreateTopicsRequest) -> CreateTopicsResponse {
        let count = request.topics[0].num_partitions as usize;
        self.logs.resize_with(count, Log::default);
        CreateTopicsResponse::default().with_topics(vec![Default::default()])
    }

    fn delete(&mut self, _: DeleteTopicsRequest) -> DeleteTopicsResponse {
        self.logs.clear();
        DeleteTopicsResponse::default().with_responses(vec![Default::default()])
    }

    fn init(&mut self, _: InitProducerIdRequest) -> InitProducerIdResponse {
        self.producers += 1;
        InitProducerIdResponse::default().with_producer_id(ProducerId(self.producers))
    }

    fn offsets(&self, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let partitions = request.topics[0].partitions.iter().map(|asked| {
            let end = self.logs[asked.partition_index as usize].end;
            ListOffsetsPartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_offset(if asked.timestamp == -1 { end } else { 0 })
        });
        let topic = ListOffsetsTopicResponse::default()
            .with_name(request.topics[0].name.clone())
            .with_partitions(partitions.collect());
        ListOffsetsResponse::default().with_topics(vec![topic])
    }

    /// Answers the partitions in reverse. Also returns the fault that struck, if any.
    fn produce(&mut self, request: &ProduceRequest, broker: usize) -> (ProduceResponse, Fault) {
        let mut struck = Fault::None;
        let mut topic = TopicProduceResponse::default();
        for data in request.topic_data[0].partition_data.iter().rev() {
            let log = &mut self.logs[data.index as usize];
            let is_victim = data.index == 0 && log.appends == VICTIM;
            let fault = if is_victim { self.fault } else { Fault::None };
            let mut reply = PartitionProduceResponse::default().with_index(data.index);
            if (data.index as usize + self.swaps) % BROKERS != broker {
                reply.error_code = ResponseError::NotLeaderOrFollower.code();
            } else if fault == Fault::Abdicate {
                log.append(data.records.as_deref().unwrap(), fault);
                self.swaps += 1;
                reply.error_code = ResponseError::NotLeaderOrFollower.code();
            } else if fault == Fault::Refuse {
                reply.error_code = ResponseError::KafkaStorageError.code();
            } else {
                reply.base_offset = log.append(data.records.as_deref().unwrap(), fault);
            }
            topic.partition_responses.push(reply);
            if is_victim {
                struck = fault;
            }
        }
        (
            ProduceResponse::default().with_responses(vec![topic]),
            struck,
        )
    }

    /// Serves up to three batches of each partition, and the start of a fourth.
    fn fetch(&self, request: FetchRequest) -> FetchResponse {
        // One can be under way when the topic is deleted.
        let asked = request.topics[0].partitions.iter();
        let partitions = asked.filter(|_| !self.logs.is_empty()).map(|asked| {
            let mut batches = self.logs[asked.partition as usize].batches.clone();
            if self.fault == Fault::Reorder {
                let mut reversed = Log::default();
                for batch in batches.iter().rev() {
                    reversed.append(batch, Fault::None);
                }
                batches = reversed.batches;
            }
            batches.retain(|batch| {
                Header::parse(batch).unwrap().last_offset().0 >= asked.fetch_offset
            });
            batches.truncate(4);
            if let Some(fourth) = batches.get_mut(3) {
                fourth.pop();
            }
            PartitionData::default()
                .with_partition_index(asked.partition)
                .with_records(Some(batches.concat().into()))
        });
        let topic = FetchableTopicResponse::default().with_partitions(partitions.collect());
        FetchResponse::default().with_responses(vec![topic])
    }
}

impl Log {
    fn append(&mut self, sent: &[u8], fault: Fault) -> i64 {
        let mut stored = if fault == Fault::Rewrite {
            rewrite(sent)
        } else {
            sent.to_vec()
        };
        let mut header = batch::verify(&stored).unwrap();
        header.stamp(Offset(self.end), LeaderEpoch(0));
        stored[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        if fault == Fault::FlipBit {
            stored[HEADER_BYTES + 20] ^= 1;
        }
        self.appends += 1;
        if fault != Fault::Lose {
            self.end = header.last_offset().next().0;
            self.batches
                .extend((fault != Fault::Skip).then_some(stored));
        }
        header.base_offset().0
    }
}

fn rewrite(sent: &[u8]) -> Vec<u8> {
    let mut builder = Builder::new(Header::parse(sent).unwrap().codec());
    batch::for_each_record(sent, |record| {
        let mut value = record.value.unwrap().to_vec();
        value[0] ^= u8::from(record.offset == Offset(1));
        builder.record(record.timestamp, record.key, Some(&value));
    })
    .unwrap();
    builder.finish()
}
