//! Nodes without cores, in virtual time. Each joins, registers and asks to be active.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::config::Config;
use crate::controller::{
    ControllerHandle, ControllerTask, Home, NewTopic, QuorumView, Registration, Site,
};
use crate::metadata::{Node, NodeState};
use crate::metrics::QuorumMetrics;
use crate::model::{ClusterId, DirectoryId, NodeId};
use crate::runtime::unpinned::Listener;
use crate::runtime::{FileSystem, now};
use crate::sim::on_own_thread;
use crate::sim::world::net::{self, Path, Port};
use crate::sim::world::{self, Host, Process, sleep};
use crate::storage::sim::{FakeFs, Fault};
use crate::storage::tests::for_seeds;

pub const PORT: u16 = 7001;
pub const SECOND: Duration = Duration::from_secs(1);
/// Each story is told with this many seeds.
const SEEDS: u64 = 2;

pub fn tell<F: Future<Output = ()> + 'static>(story: fn() -> F) {
    for_seeds(SEEDS, |seed| {
        on_own_thread(seed, move || world::run(seed, story()))
    });
}

/// Returns how long it took.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) -> Duration {
    let began = now();
    while !holds() {
        assert!(now() - began < 30 * SECOND, "never: {what}");
        sleep(Duration::from_millis(5)).await;
    }
    now() - began
}

/// Nothing passes between the host and any other.
pub fn isolate(host: u8) {
    for other in (1..10).filter(|&other| other != host) {
        for (from, to) in [(host, other), (other, host)] {
            let (from, to, port) = (Host(from), Host(to), None);
            net::cut(Path { from, to, port });
        }
    }
}

pub struct Machine {
    pub settings: Vec<(&'static str, String)>,
    fs: FakeFs,
    directory: DirectoryId,
    /// What a data directory would remember.
    cluster: Option<ClusterId>,
    run: Option<Run>,
}

pub struct Run {
    pub process: Process,
    pub handle: ControllerHandle,
    pub metrics: Arc<QuorumMetrics>,
    pub state: Rc<RefCell<State>>,
    stop: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Waiting(String),
    Ready,
    Ended(Result<(), String>),
}

/// By host. A node's id is its host's number unless its settings say otherwise.
#[derive(Default)]
pub struct Rig(pub BTreeMap<u8, Machine>);

pub fn voters(hosts: &[u8]) -> (&'static str, String) {
    let voters = hosts.iter().map(|&id| format!("{id}@{}:{PORT}", Host(id)));
    ("controller.quorum.voters", Vec::from_iter(voters).join(","))
}

pub fn bootstrap(hosts: &[u8]) -> (&'static str, String) {
    let servers = Vec::from_iter(hosts.iter().map(|&id| format!("{}:{PORT}", Host(id))));
    ("controller.quorum.bootstrap.servers", servers.join(","))
}

impl Rig {
    /// Hosts 1 to 3 with this setting of the quorum, all ready.
    pub async fn of_three(quorum: (&'static str, String)) -> Self {
        let mut rig = Self::default();
        (1..=3).for_each(|host| rig.add(host, std::slice::from_ref(&quorum)).start(host));
        rig.await_ready().await;
        rig
    }

    /// With an empty disk, in place of any machine that was there.
    pub fn add(&mut self, host: u8, settings: &[(&'static str, String)]) -> &mut Self {
        let fs = FakeFs::new(fastrand::u64(..));
        fs.create_dir("/data".as_ref()).and(fs.flush_all()).unwrap();
        let machine = Machine {
            settings: settings.to_vec(),
            fs,
            directory: DirectoryId::random(),
            cluster: None,
            run: None,
        };
        assert!(
            self.0
                .insert(host, machine)
                .is_none_or(|old| old.run.is_none())
        );
        self
    }

    pub fn add_broker(&mut self, host: u8, quorum: (&'static str, String)) -> &mut Self {
        let listeners = ("listeners", format!("PLAINTEXT://{}:7000", Host(host)));
        self.add(
            host,
            &[quorum, listeners, ("process.roles", "broker".into())],
        )
    }

    pub fn start(&mut self, host: u8) {
        let (machine, address) = (self.0.get_mut(&host).unwrap(), Host(host));
        let usual = [
            ("node.id", host.to_string()),
            ("cores", rustix::thread::sched_getcpu().to_string()),
            (
                "listeners",
                format!("PLAINTEXT://{address}:7000,C://{address}:{PORT}"),
            ),
            ("controller.listener.names", "C".into()),
        ];
        let config = Config::from_pairs(usual.into_iter().chain(machine.settings.clone()));
        let (config, metrics) = (Arc::new(config.unwrap()), Arc::<QuorumMetrics>::default());
        let directories = vec![machine.directory];
        let (task, handle, stop) = ControllerTask::new(Site {
            tls: Default::default(),
            logins: Default::default(),
            config: config.clone(),
            metrics: metrics.clone(),
            home: Home::new(Arc::new(machine.fs.clone()), "/data".as_ref()),
            cluster: machine.cluster,
            directories: machine.cluster.map_or(Vec::new(), |_| directories.clone()),
        });
        address.set_power(true);
        let process = Process::start(address);
        let state = Rc::new(RefCell::new(State::Waiting(String::new())));
        let (ended, is_controller) = (state.clone(), config.quorum.roles.controller);
        process.spawn(async move {
            let _clients = Port::bind(7000);
            let port = is_controller.then(|| Listener::Simulated(Port::bind(PORT)));
            let outcome = task.run(port.into_iter().collect()).await;
            ended.replace(State::Ended(outcome.map_err(|error| error.to_string())));
        });
        let node = Node::configured(&config, directories);
        process.spawn(enter(handle.clone(), node, state.clone()));
        let stop = Some(stop);
        machine.run = Some(Run {
            process,
            handle,
            metrics,
            state,
            stop,
        });
    }

    pub fn kill(&mut self, host: u8) {
        let machine = self.0.get_mut(&host).unwrap();
        let run = machine.run.take().unwrap();
        let image = run.handle.image();
        machine.cluster = machine
            .cluster
            .or(image.is_formed().then(|| image.cluster_id()));
        machine.fs.plan(Fault::Crash, 0);
        run.process.kill();
        machine.fs.kill();
    }

    pub async fn stop(&mut self, host: u8) {
        self.0.get_mut(&host).unwrap().run.as_mut().unwrap().stop = None;
        until("it ends", || self.state(host) == State::Ended(Ok(()))).await;
        self.kill(host);
    }

    pub fn run(&self, host: u8) -> &Run {
        self.0[&host].run.as_ref().unwrap()
    }

    pub fn state(&self, host: u8) -> State {
        self.run(host).state.borrow().clone()
    }

    pub fn running(&self) -> Vec<u8> {
        let running = self.0.iter().filter(|(_, machine)| machine.run.is_some());
        running.map(|(&host, _)| host).collect()
    }

    /// Until all that run are ready, and see each other active.
    pub async fn await_ready(&self) {
        let sees_all = |asked| self.running().iter().all(|&of| self.is_active(asked, of));
        let is_ready = |host| match self.state(host) {
            State::Ended(outcome) => panic!("node {host} ended with {outcome:?}"),
            state => state == State::Ready && sees_all(host),
        };
        until("all are ready", || self.running().into_iter().all(is_ready)).await;
    }

    pub async fn refusal(&mut self, host: u8) -> String {
        until("it ends", || matches!(self.state(host), State::Ended(_))).await;
        let State::Ended(Err(reason)) = self.state(host) else {
            panic!("it ended without a reason");
        };
        self.kill(host);
        reason
    }

    pub fn is_active(&self, asked: u8, of: u8) -> bool {
        let image = self.run(asked).handle.image();
        image
            .node(NodeId(of.into()))
            .is_some_and(|node| node.is_active())
    }

    pub fn holds_lease(&self, host: u8) -> bool {
        self.run(host).handle.lease().holds(now())
    }

    pub async fn view(&self, asked: u8) -> QuorumView {
        self.run(asked).handle.describe_quorum().await.unwrap()
    }

    /// The active controller, and then the other two of the first three.
    pub async fn by_rank(&self) -> [u8; 3] {
        let leader = self.view(self.running()[0]).await.leader.0 as u8;
        [leader, leader % 3 + 1, (leader + 1) % 3 + 1]
    }

    pub async fn create(&self, through: u8, topic: NewTopic) {
        let created = self.run(through).handle.create_topics(vec![topic], false);
        created.await.unwrap().unwrap().remove(0).unwrap();
    }
}

async fn enter(handle: ControllerHandle, node: Node, state: Rc<RefCell<State>>) {
    let waits = |reason: &str| {
        if let State::Waiting(last) = &mut *state.borrow_mut() {
            reason.clone_into(last);
        }
    };
    if handle.join(waits).await.is_err() {
        return;
    }
    let stopped_cleanly = false;
    let registration = Registration {
        node,
        stopped_cleanly,
        salvaged: Default::default(),
    };
    while handle.register(registration.clone()).await.is_err() {
        sleep(SECOND).await;
    }
    if handle.set_state(NodeState::Active).await.is_ok() {
        state.replace(State::Ready);
    }
}
