//! One story's talk with one broker, and its transcript.

use std::fmt::Debug;

use kafka_protocol::{messages::TopicName, protocol::Request};
use uuid::Uuid;

use super::{Aliases, Connection, Topic, frame, text};

/// Removes from a reply what may differ between two correct brokers: ids, ports, clocks, the
/// wording of messages, and the order of entries that Kafka takes from a hash table.
pub trait Normalise: Clone + Debug {
    fn normalise(&mut self, aliases: &mut Aliases);
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub label: String,
    pub version: Option<i16>,
    pub outcome: String,
}

impl Step {
    pub fn title(&self) -> String {
        let version = self.version.map(|version| format!(" (v{version})"));
        format!("{}{}", self.label, version.unwrap_or_default())
    }
}

pub struct Session {
    pub aliases: Aliases,
    address: String,
    prefix: String,
    connection: Connection,
    correlation_id: i32,
    steps: Vec<Step>,
}

impl Session {
    pub(super) fn new(address: &str, prefix: &str) -> Self {
        let connection = Connection::open(address);
        Self {
            aliases: Aliases::new(connection.port()),
            address: address.to_owned(),
            prefix: prefix.to_owned(),
            connection,
            correlation_id: 0,
            steps: Vec::new(),
        }
    }

    pub(super) fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// A topic name of this story's own, the same on both brokers.
    pub fn name(&self, name: &str) -> TopicName {
        text(&format!("{}-{name}", self.prefix)).into()
    }

    /// A name and an id that no topic has.
    pub fn unknown_topic(&self) -> Topic {
        Topic {
            name: self.name("unknown"),
            id: Uuid::from_u128(77),
        }
    }

    pub fn reconnect_from(&mut self, source: std::net::Ipv4Addr) {
        self.connection = Connection::open_from(source, &self.address);
    }

    /// Another connection to the broker.
    pub fn connect(&self) -> Connection {
        Connection::open(&self.address)
    }

    /// Sends a request and records the reply, or that the connection was closed. Returns the
    /// reply as it came.
    pub fn step<R>(&mut self, label: &str, version: i16, request: &R) -> Option<R::Response>
    where
        R: Request<Response: Normalise>,
    {
        let reply = self.exchange(version, request);
        self.record(label, version, reply.clone());
        reply
    }

    /// Sends a request that only sets the scene, and records nothing.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let reply = self.exchange(version, request);
        reply.unwrap_or_else(|| panic!("API {} v{version} closed the connection", R::KEY))
    }

    /// Records a reply that was read elsewhere; `None` is a closed connection.
    pub fn record(&mut self, label: &str, version: i16, reply: Option<impl Normalise>) {
        let outcome = reply.map_or("closed\n".to_owned(), |mut reply| {
            reply.normalise(&mut self.aliases);
            format!("{reply:#?}\n")
        });
        self.push(label, Some(version), outcome);
    }

    /// Records any other observation.
    pub fn note(&mut self, label: &str, observed: impl Debug) {
        self.push(label, None, format!("{observed:#?}\n"));
    }

    fn push(&mut self, label: &str, version: Option<i16>, outcome: String) {
        self.steps.push(Step {
            label: label.to_owned(),
            version,
            outcome,
        });
    }

    pub fn reconnect(&mut self) {
        self.connection = self.connect();
    }

    /// Sends these bytes as a frame, and returns the next frame. It records nothing.
    pub fn exchange_raw(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        (self.connection).write(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat());
        self.connection.read_frame().map(Vec::from)
    }

    /// Records nothing. After `None`, the next request goes on a new connection.
    pub fn exchange<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        self.correlation_id += 1;
        let id = self.correlation_id;
        self.connection.write(&frame(request, version, id));
        let reply = self.connection.read(version, id);
        if reply.is_none() {
            self.reconnect();
        }
        reply
    }
}
