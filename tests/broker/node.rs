//! A node's process and files.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::client::Client;
use crate::eventually;

pub const PORT: u16 = 19_092;
pub const CONTROLLER_PORT: u16 = 19_093;
pub const METRICS_PORT: u16 = 19_644;

pub struct Node {
    /// Each node has a loopback address to itself, so that no two compete for a port.
    pub host: Ipv4Addr,
    home: TempDir,
    settings: Vec<String>,
    /// The hard limit that it starts with.
    pub open_files: Option<usize>,
    process: Option<Child>,
}

impl Node {
    pub fn new(cores: usize) -> Self {
        static NODES: AtomicU32 = AtomicU32::new(1);
        let unique = (std::process::id() % 0xff00 + 1) << 8 | NODES.fetch_add(1, Ordering::Relaxed);
        let host = Ipv4Addr::from(127 << 24 | unique);
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut node = Self {
            host,
            home,
            settings: Vec::new(),
            open_files: None,
            process: None,
        };
        node.set(&format!("listeners=PLAINTEXT://{host}:{PORT}"));
        node.set(&format!("metrics.listener={host}:{METRICS_PORT}"));
        node.set("journal.bytes=8388608").cores(cores);
        node
    }

    pub fn started(cores: usize) -> Self {
        let mut node = Self::new(cores);
        node.start();
        node
    }

    pub fn set(&mut self, setting: &str) -> &mut Self {
        let key = |setting: &str| setting.split('=').next().map(str::to_owned);
        self.settings.retain(|old| key(old) != key(setting));
        self.settings.push(setting.into());
        self
    }

    pub fn cores(&mut self, count: usize) -> &mut Self {
        let cpu = rustix::thread::sched_getcpu().to_string();
        self.set(&format!("cores={}", vec![cpu; count].join(",")))
    }

    /// Relative to the process's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Does not wait until the node is ready.
    pub fn spawn(&mut self) {
        let binary = env!("CARGO_BIN_EXE_bobbin");
        let mut command = Command::new(binary);
        if let Some(limit) = self.open_files {
            command = Command::new("sh");
            command.args([
                "-c",
                &format!(r#"ulimit -n {limit} && exec "$0" "$@""#),
                binary,
            ]);
        }
        command.arg("serve").current_dir(self.home.path());
        command.args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        command.stderr(File::create(self.path("stderr")).unwrap());
        assert!(self.process.replace(command.spawn().unwrap()).is_none());
    }

    fn exited(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().try_wait().unwrap()
    }

    pub fn start(&mut self) -> &mut Self {
        self.spawn();
        self.await_ready();
        self
    }

    pub fn await_ready(&mut self) {
        eventually("the node is ready", || {
            assert!(self.exited().is_none(), "{}", self.log());
            self.get("/ready")
                .is_some_and(|reply| reply.starts_with("HTTP/1.1 200"))
        });
    }

    /// The one message with which the start fails.
    #[track_caller]
    pub fn refusal(&mut self) -> String {
        self.spawn();
        assert_eq!(self.wait().code(), Some(1), "{}", self.log());
        let log = self.log();
        let errors: Vec<&str> = log
            .lines()
            .filter(|line| line.starts_with("error: "))
            .collect();
        assert_eq!(errors.len(), 1, "{log}");
        errors[0].into()
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.exited().is_some());
        self.process.take().unwrap().wait().unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().unwrap())
    }

    /// One of the sizes in the kernel's account of the process, in bytes.
    pub fn size(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        let kib = line.unwrap_or_else(|| panic!("{}", self.log()));
        kib.trim_matches([':', '\t', ' ', 'k', 'B'])
            .parse::<u64>()
            .unwrap()
            << 10
    }

    fn signal(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        self.wait()
    }

    pub fn stop(&mut self) -> &mut Self {
        assert!(self.signal(Signal::TERM).success(), "{}", self.log());
        self
    }

    pub fn kill(&mut self) -> &mut Self {
        self.signal(Signal::KILL);
        self
    }

    pub fn client(&self, core: u16) -> Client {
        Client::open(&format!("{}:{}", self.host, PORT + 100 * core))
    }

    /// A client of the core that leads the partition.
    pub fn leader(&self, topic: &str, partition: usize) -> Client {
        self.client((self.client(0).leaders(topic)[partition] / 10_000) as u16)
    }

    pub fn get(&self, path: &str) -> Option<String> {
        let mut socket = TcpStream::connect((self.host, METRICS_PORT)).ok()?;
        write!(socket, "GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").ok()?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).ok()?;
        Some(reply)
    }

    /// The sum of the series that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let text = self.get("/metrics").unwrap();
        let series = text.lines().filter(|line| line.starts_with(prefix));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // It may have ended by itself. A second panic would leave other tests' nodes running.
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
