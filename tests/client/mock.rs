//! Scripted brokers in this process. They share one log for each partition of any topic, and
//! check sequences as Kafka does.

use std::{
    collections::VecDeque,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Weak},
    thread,
};

use bobbin::{
    batch::{self, Header},
    protocol::encode_response,
};
use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, ApiVersionsResponse, InitProducerIdResponse, MetadataRequest, MetadataResponse,
        ProduceRequest, ProduceResponse, SaslAuthenticateRequest, SaslAuthenticateResponse,
        SaslHandshakeResponse,
        api_versions_response::ApiVersion,
        metadata_response::{
            MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
        },
        produce_response::{LeaderIdAndEpoch, PartitionProduceResponse, TopicProduceResponse},
    },
    protocol::{Decodable, decode_request_header_from_buffer},
};
use parking_lot::{Mutex, MutexGuard};

use crate::rig::text;

pub const BROKERS: usize = 2;
pub const PASSWORD: &str = "open sesame";

/// What happens to one batch.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Store,
    Refuse(ResponseError),
    StoreAndRefuse(ResponseError),
    /// These two close the connection, and leave the rest of the request undone.
    Hang,
    StoreAndHang,
    /// The request gets no reply, nor does any later one on its connection.
    Ignore,
}

type Garble = Box<dyn FnMut(&mut Vec<u8>) + Send>;
type Script = Box<dyn FnMut(i32, &Header) -> Fate + Send>;

pub struct State {
    /// Gets the partition and the batch.
    pub script: Script,
    /// Changes each reply's frame before it is sent.
    pub garble: Garble,
    pub logs: Vec<Log>,
    /// Whether Metadata tells of the first leaders for ever.
    pub has_stale_metadata: bool,
    pub login_life_ms: i64,
    pub logins: usize,
    addresses: Vec<SocketAddr>,
}

#[derive(Default)]
pub struct Log {
    /// The leader is the sum of this and the partition's number, wrapped.
    pub leader_epoch: i32,
    pub values: Vec<Vec<u8>>,
    /// The producer's last batches, with their offsets.
    recent: VecDeque<(Header, i64)>,
}

pub struct Mock(Arc<Mutex<State>>);

impl Mock {
    pub fn new(
        partitions: usize,
        script: impl FnMut(i32, &Header) -> Fate + Send + 'static,
    ) -> Self {
        let listeners = [(); BROKERS].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State {
            script: Box::new(script),
            garble: Box::new(|_| {}),
            logs: (0..partitions).map(|_| Log::default()).collect(),
            has_stale_metadata: false,
            login_life_ms: 0,
            logins: 0,
            addresses: Vec::from_iter(listeners.iter().map(|it| it.local_addr().unwrap())),
        }));
        for (broker, listener) in (0..).zip(listeners) {
            let state = Arc::downgrade(&state);
            thread::spawn(move || {
                for socket in listener.incoming().flatten() {
                    let state = state.clone();
                    thread::spawn(move || serve(socket, broker, &state));
                }
            });
        }
        Self(state)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn address(&self) -> String {
        self.state().addresses[0].to_string()
    }
}

fn serve(mut socket: TcpStream, broker: i32, state: &Weak<Mutex<State>>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut is_mute = false;
    loop {
        let mut len = [0; 4];
        socket.read_exact(&mut len).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(len) as usize];
        socket.read_exact(&mut frame).ok()?;
        if !is_mute {
            let reply = state
                .upgrade()?
                .lock()
                .answer(broker, frame.into(), &mut is_mute)?;
            socket.write_all(&reply).ok()?;
        }
    }
}

fn leader_of(partition: i32, epoch: i32) -> i32 {
    (partition + epoch) % BROKERS as i32
}

impl State {
    /// `None` closes the connection.
    fn answer(&mut self, broker: i32, mut frame: Bytes, is_mute: &mut bool) -> Option<Vec<u8>> {
        let header = decode_request_header_from_buffer(&mut frame).unwrap();
        let (id, version, mut out) = (
            header.correlation_id,
            header.request_api_version,
            Vec::new(),
        );
        let (body, reply) = (&mut frame, &mut out);
        match ApiKey::try_from(header.request_api_key).unwrap() {
            ApiKey::ApiVersions => {
                let served = [(0, 12), (3, 12), (17, 1), (22, 5), (36, 2)].map(|(key, max)| {
                    ApiVersion::default()
                        .with_api_key(key)
                        .with_max_version(max)
                });
                let versions = ApiVersionsResponse::default().with_api_keys(served.into());
                encode_response(reply, id, version, &versions)
            }
            ApiKey::SaslHandshake => {
                encode_response(reply, id, version, &SaslHandshakeResponse::default())
            }
            ApiKey::SaslAuthenticate => {
                let token = SaslAuthenticateRequest::decode(body, version).unwrap();
                let is_wrong = !token.auth_bytes.ends_with(PASSWORD.as_bytes());
                let refusal = is_wrong.then_some(ResponseError::SaslAuthenticationFailed.code());
                self.logins += 1;
                let verdict = SaslAuthenticateResponse::default()
                    .with_error_code(refusal.unwrap_or(0))
                    .with_session_lifetime_ms(self.login_life_ms);
                encode_response(reply, id, version, &verdict)
            }
            ApiKey::Metadata => {
                let metadata = self.metadata(MetadataRequest::decode(body, version).unwrap());
                encode_response(reply, id, version, &metadata)
            }
            ApiKey::InitProducerId => {
                let identity = InitProducerIdResponse::default().with_producer_id(7.into());
                encode_response(reply, id, version, &identity)
            }
            _ => match self.produce(broker, ProduceRequest::decode(body, version).unwrap()) {
                Ok(produced) => encode_response(reply, id, version, &produced),
                Err(Fate::Store) => return Some(out),
                Err(Fate::Ignore) => {
                    *is_mute = true;
                    return Some(out);
                }
                Err(_) => return None,
            },
        }
        .unwrap();
        (self.garble)(&mut out);
        Some(out)
    }

    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        let brokers = (0..).zip(&self.addresses).map(|(id, address): (i32, _)| {
            MetadataResponseBroker::default()
                .with_node_id(id.into())
                .with_host(text("127.0.0.1"))
                .with_port(address.port().into())
        });
        let partitions = (0..).zip(&self.logs).map(|(index, log)| {
            let epoch = if self.has_stale_metadata {
                0
            } else {
                log.leader_epoch
            };
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(leader_of(index, epoch).into())
                .with_leader_epoch(epoch)
        });
        let topic = MetadataResponseTopic::default().with_partitions(partitions.collect());
        let topics = request.topics.into_iter().flatten();
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_topics(topics.map(|it| topic.clone().with_name(it.name)).collect())
    }

    /// Fails with the reason why there is no reply.
    fn produce(&mut self, broker: i32, request: ProduceRequest) -> Result<ProduceResponse, Fate> {
        let (mut reply, is_answered) = (ProduceResponse::default(), request.acks != 0);
        for topic in request.topic_data {
            let mut answers = TopicProduceResponse::default().with_name(topic.name);
            for data in topic.partition_data {
                let (log, bytes) = (&mut self.logs[data.index as usize], data.records.unwrap());
                let header = batch::verify(&bytes).unwrap();
                let leader = leader_of(data.index, log.leader_epoch);
                let mut answer = PartitionProduceResponse::default().with_index(data.index);
                let fate = if leader == broker {
                    (self.script)(data.index, &header)
                } else {
                    answer.current_leader = LeaderIdAndEpoch::default()
                        .with_leader_id(leader.into())
                        .with_leader_epoch(log.leader_epoch);
                    Fate::Refuse(ResponseError::NotLeaderOrFollower)
                };
                let stored = match fate {
                    Fate::Store => log.store(header, &bytes),
                    Fate::Refuse(_) if !is_answered => return Err(Fate::Hang),
                    Fate::Refuse(code) => Err(code),
                    Fate::StoreAndRefuse(code) => log.store(header, &bytes).and(Err(code)),
                    Fate::StoreAndHang => {
                        _ = log.store(header, &bytes);
                        return Err(fate);
                    }
                    Fate::Hang | Fate::Ignore => return Err(fate),
                };
                answer.error_code = stored.err().map_or(0, |code| code.code());
                (answers.partition_responses).push(answer.with_base_offset(stored.unwrap_or(-1)));
            }
            reply.responses.push(answers);
        }
        is_answered.then_some(reply).ok_or(Fate::Store)
    }
}

impl Log {
    /// A producer that it does not know may start at any sequence.
    fn store(&mut self, header: Header, bytes: &[u8]) -> Result<i64, ResponseError> {
        let span = |it: &Header| (it.producer_epoch(), it.base_sequence(), it.last_sequence());
        if let Some((last, _)) = self.recent.back().filter(|_| header.has_producer_id()) {
            if let Some((_, offset)) = self.recent.iter().find(|it| span(&it.0) == span(&header)) {
                return Ok(*offset);
            }
            let expected = match header.producer_epoch() - last.producer_epoch() {
                ..0 => return Err(ResponseError::InvalidProducerEpoch),
                0 => last.last_sequence() + 1,
                1.. => 0,
            };
            if header.base_sequence() != expected {
                return Err(ResponseError::OutOfOrderSequenceNumber);
            }
        }
        let offset = self.values.len() as i64;
        batch::for_each_record(bytes, |it| self.values.push(it.value.unwrap().into())).unwrap();
        self.recent.push_back((header, offset));
        self.recent.drain(..self.recent.len().saturating_sub(5));
        Ok(offset)
    }
}
