//! Bobbin's processes, as one cluster.

use std::{
    env,
    fs::{self, File},
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::{self, Child, Command},
    sync::atomic::{AtomicU32, Ordering},
};

use tempfile::TempDir;

use crate::{certificates::Authority, eventually};

const PORT: u16 = 29_092;
const CONTROLLER_PORT: u16 = 29_093;
const METRICS_PORT: u16 = 29_644;

pub struct Node {
    /// Each node has a loopback address to itself, so that no two compete for a port.
    host: Ipv4Addr,
    home: TempDir,
    settings: Vec<String>,
    process: Option<Child>,
}

/// Nodes 1 to `count`, ready for clients. A lone node has two cores, and so is two brokers.
pub fn start(count: usize, settings: &[&str]) -> Vec<Node> {
    start_with(count, settings, |_| ())
}

/// A lone node, whose clients need TLS and a login. They are to trust `authority`.
pub fn start_secured(authority: &Authority, settings: &[&str]) -> Node {
    let secure = |node: &mut Node| {
        let host = node.host;
        let own = authority.issue("node", &[&host.to_string()]);
        fs::write(node.home.path().join("own.pem"), own.key + &own.certificate).unwrap();
        node.settings.extend([
            format!("listeners=SASL_SSL://{host}:{PORT},CONTROLLER://{host}:{CONTROLLER_PORT}"),
            "listener.security.protocol.map=SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT".into(),
            "ssl.keystore.location=own.pem".into(),
        ]);
    };
    start_with(1, settings, secure).remove(0)
}

fn start_with(count: usize, settings: &[&str], prepare: impl Fn(&mut Node)) -> Vec<Node> {
    static NODES: AtomicU32 = AtomicU32::new(1);
    let unique = || (process::id() % 0xff00 + 1) << 8 | NODES.fetch_add(1, Ordering::Relaxed);
    let hosts = Vec::from_iter((0..count).map(|_| Ipv4Addr::from(127 << 24 | unique())));
    let voters = (1..).zip(&hosts);
    let voters = Vec::from_iter(voters.map(|(id, host)| format!("{id}@{host}:{CONTROLLER_PORT}")));
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, allowed) = status.split_once("Cpus_allowed_list:\t").unwrap();
    let cpu = allowed.split(['-', ',', '\n']).next().unwrap();
    let node = |(id, host)| {
        let own = [
            format!("node.id={id}"),
            format!("broker.rack=rack-{id}"),
            format!(
                "cores={}",
                vec![cpu; if count == 1 { 2 } else { 1 }].join(",")
            ),
            format!("listeners=PLAINTEXT://{host}:{PORT},CONTROLLER://{host}:{CONTROLLER_PORT}"),
            format!("metrics.listener={host}:{METRICS_PORT}"),
            format!("controller.quorum.voters={}", voters.join(",")),
        ];
        let usual = [
            "controller.listener.names=CONTROLLER",
            "journal.bytes=8388608",
            "offsets.topic.num.partitions=3",
            "transaction.state.log.num.partitions=3",
            "group.initial.rebalance.delay.ms=0",
            "group.consumer.heartbeat.interval.ms=200",
            "group.consumer.min.heartbeat.interval.ms=200",
            "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector",
        ];
        let given = usual.iter().chain(settings).map(|it| it.to_string());
        Node {
            host,
            home: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            settings: own.into_iter().chain(given).collect(),
            process: None,
        }
    };
    let mut nodes = Vec::from_iter((1..).zip(hosts).map(node));
    nodes.iter_mut().for_each(prepare);
    nodes.iter_mut().for_each(Node::spawn);
    nodes.iter_mut().for_each(Node::await_ready);
    nodes
}

impl Node {
    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.host)
    }

    pub fn spawn(&mut self) {
        let built = option_env!("CARGO_BIN_EXE_bobbin").map(String::from);
        let binary = env::var("BOBBIN_BINARY").ok().or(built);
        let mut command = Command::new(binary.expect("BOBBIN_BINARY names a broker"));
        command.arg("serve").current_dir(self.home.path());
        command.args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        command.stderr(File::create(self.home.path().join("stderr")).unwrap());
        assert!(self.process.replace(command.spawn().unwrap()).is_none());
    }

    pub fn await_ready(&mut self) {
        eventually("the node is ready", || {
            let exited = self.process.as_mut().unwrap().try_wait().unwrap();
            let log = || fs::read_to_string(self.home.path().join("stderr")).unwrap();
            assert!(exited.is_none(), "{}", log());
            let mut reply = String::new();
            _ = TcpStream::connect((self.host, METRICS_PORT)).and_then(|mut socket| {
                socket.write_all(b"GET /ready HTTP/1.1\r\nHost: test\r\n\r\n")?;
                socket.read_to_string(&mut reply)
            });
            reply.starts_with("HTTP/1.1 200")
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
