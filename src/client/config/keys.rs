//! The names of the settings. Defaults and limits stand where each is read.

const COMMON: &[&str] = &[
    "bootstrap.servers",
    "client.id",
    "connections.max.idle.ms",
    "metadata.max.age.ms",
    "receive.buffer.bytes",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "request.timeout.ms",
    "retry.backoff.max.ms",
    "retry.backoff.ms",
    "send.buffer.bytes",
    "socket.connection.setup.timeout.ms",
];

const SECURITY: &[&str] = &[];

const PRODUCER: &[&str] = &[];

const CONSUMER: &[&str] = &[];

const ADMIN: &[&str] = &["default.api.timeout.ms"];

pub(super) fn all() -> impl Iterator<Item = &'static str> {
    let groups = [COMMON, SECURITY, PRODUCER, CONSUMER, ADMIN];
    groups.into_iter().flatten().copied()
}
