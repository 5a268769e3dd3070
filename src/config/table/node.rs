//! The settings of a node that are read, or checked for what they ask.

use super::Fallback::{self, Derived, Value};
use super::Kind::{AnyOf, Bool, Int, Long, OneOf, Text};
use super::Setting;
use crate::model::BrokerId;

const MAX: i32 = i32::MAX;
const NONE: Fallback = Derived("none");

const NO_POLICY: &str = "Java plug-ins cannot run here, so the policy would not be enforced. \
    Remove it to run without";

/// A key that changes nothing, and stops the start with any value but those in `unless`.
const fn guard(
    name: &'static str,
    kind: super::Kind,
    unless: &'static [&'static str],
    reason: &'static str,
) -> Setting {
    Setting::inactive(name, kind, NONE, "").only(unless, reason)
}

#[rustfmt::skip]
pub const NODE: &[Setting] = &[
    Setting::active("node.id", Int(0, BrokerId::CORE_STRIDE - 1), Value("1"),
        "This machine. Its n-th core, from 0, is broker `node.id + 10000 × n`."),
    Setting::active("broker.id", Int(-1, BrokerId::CORE_STRIDE - 1), Value("-1"),
        "Older name of `node.id`; -1 means not set. If both are set, they must agree."),
    Setting::active("broker.rack", Text("text"), NONE,
        "The rack that clients are told for every core of this node."),
    Setting::active("cores", Text("CPU list"),
        Derived("up to 8 physical cores"),
        "The CPUs to run on, as `taskset` takes them: `0`, `0-7`, `2,4,6`, `0-14:2`. \
         A repeated CPU runs several cores, which is of use in tests."),
    Setting::active("core.port.stride", Int(1, u16::MAX as i32), Value("100"),
        "The n-th core listens on each listener's port plus n times this."),
    Setting::active("memory.bytes", Long(1),
        Derived("a quarter of RAM or of the cgroup limit"),
        "Budget for buffers and cache, touched only when needed. At least 32 MiB per core."),
    Setting::active("log.dirs", Text("list of paths"), Value("./bobbin-data"),
        "The data directories."),
    Setting::active("log.dir", Text("list of paths"), NONE,
        "Used when `log.dirs` is not set."),
    Setting::active("metadata.log.dir", Text("path"), Derived("the first data directory"),
        "Where the metadata log is kept."),
    Setting::active("journal.bytes", Long(8 << 20),
        Derived("256 MiB, less on small file systems"),
        "Size of each core's journal in each data directory."),
    Setting::active("journal.accept.loss", Bool, Value("false"),
        "Start although a journal is damaged or missing, without the acknowledged records that \
         only it held. Give it for one start. The node's replicas are then not eligible."),
    Setting::active("listeners", Text("list of `NAME://host:port`"),
        Value("PLAINTEXT://127.0.0.1:9092"),
        "Where the first core listens. An empty host means all interfaces."),
    Setting::active("advertised.listeners", Text("list of `NAME://host:port`"),
        Derived("`listeners`"),
        "Where clients are told to find the first core. An empty host means the host name."),
    Setting::active("listener.security.protocol.map", Text("list of `NAME:PROTOCOL`"),
        Derived("a listener's name is its protocol; `PLAINTEXT` for the controller's"),
        "Each listener's protocol: `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."),
    Setting::active("controller.listener.names", Text("list of names"), NONE,
        "The listeners that are kept for the metadata quorum. Clients are not served on them."),
    Setting::active("inter.broker.listener.name", Text("name"),
        Derived("`PLAINTEXT`, or else the first"),
        "The listener for replication. It must be one that serves clients."),
    Setting::active("security.inter.broker.protocol",
        OneOf(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]), Derived("that listener's"),
        "The protocol for replication. Alone, it chooses the listener that has it."),
    Setting::active("controller.quorum.voters", Text("list of `id@host:port`"), NONE,
        "The voters of the [metadata quorum](quorum.md), with their controller listeners."),
    Setting::active("controller.quorum.bootstrap.servers", Text("list of `host:port`"), NONE,
        "Where the quorum is found, and who founds it, if `controller.quorum.voters` is not set."),
    Setting::active("controller.quorum.auto.join.enable", Bool, Value("false"),
        "A controller that is not a voter becomes one as soon as it has caught up."),
    Setting::active("controller.quorum.fetch.timeout.ms", Int(100, MAX), Value("1500"),
        "A voter that hears no leader for this long stands for election; sooner if the leader's \
         port refuses. Kafka's default is 2000."),
    Setting::active("broker.session.timeout.ms", Int(100, MAX),
        Derived("2500, or four heartbeats if that is longer"),
        "A node that is silent for this long is fenced, and others lead its partitions. Give all \
         nodes the same. Kafka's default is 9000."),
    Setting::active("broker.heartbeat.interval.ms", Int(10, MAX),
        Derived("250, or a quarter of the session if that is shorter"),
        "How often a node reports to the controller. Kafka's default is 2000."),
    Setting::active("process.roles", AnyOf(&["broker", "controller"]), Value("broker,controller"),
        "A `broker` has cores and holds data. A `controller` keeps the metadata log and may vote."),
    Setting::active("metrics.listener", Text("`address:port`"), Value("127.0.0.1:9644"),
        "Serves [`/metrics` and `/ready`](metrics.md); empty turns it off. \
         The address is an IP address, `localhost`, or empty for all IPv4 interfaces."),
    Setting::active("auto.create.topics.enable", Bool, Value("true"),
        "Creates a topic when a client asks for its metadata and allows that."),
    Setting::active("delete.topic.enable", Bool, Value("true"),
        "Lets clients delete topics."),
    Setting::active("num.partitions", Int(1, MAX), Value("1"),
        "Partitions of a topic that is created without a number."),
    Setting::active("default.replication.factor", Int(1, i16::MAX as i32),
        Derived("3, or the number of nodes if fewer"),
        "Replicas of a topic that is created without a number."),
    Setting::active("min.insync.replicas", Int(1, MAX), Derived("half the replicas, rounded up"),
        "The default of the topic setting.")
        .dynamic(),
    Setting::active("socket.request.max.bytes", Int(1, MAX), Value("104857600"),
        "A larger request closes its connection, as does one above 3/32 of a core's memory."),
    Setting::active("socket.listen.backlog.size", Int(1, MAX), Value("1024"),
        "Connections that the kernel queues on each port until they are accepted. \
         Kafka's default is 50."),
    Setting::active("connections.max.idle.ms", Long(i64::MIN), Value("600000"),
        "A connection that is idle for this long is closed; negative means never."),
    Setting::active("slow.request.threshold.ms", Long(0), Value("500"),
        "A request that takes longer is [logged](metrics.md#slow-requests), with where its time went."),
    Setting::active("fetch.max.bytes", Int(1024, MAX), Value("57671680"),
        "Most record bytes in one Fetch reply. A larger first batch is still sent."),
    Setting::active("max.incremental.fetch.session.cache.slots", Int(0, MAX), Value("1000"),
        "Most incremental fetch sessions that each core keeps."),
    Setting::active("max.request.partition.size.limit", Int(1, MAX), Value("2000"),
        "Most partitions in one DescribeTopicPartitions reply; a cursor leads to the rest."),
    Setting::active("log.retention.check.interval.ms", Long(1), Value("300000"),
        "How often each core looks for segments and idempotent producers that have expired."),
    Setting::active("log.cleaner.enable", Bool, Value("true"),
        "Without it, no topic is compacted, and that of the groups' offsets grows without end."),

    guard("create.topic.policy.class.name", Text("class"), &[""], NO_POLICY),
    guard("alter.config.policy.class.name", Text("class"), &[""], NO_POLICY),
    guard("cordoned.log.dirs", Text("list of paths"), &[""],
        "New partitions would still be placed in these directories. Remove it"),
];
