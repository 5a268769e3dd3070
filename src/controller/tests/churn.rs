//! Voters come and go while nodes are killed, paused and cut off at random.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::rig::{Rig, State, bootstrap, isolate, tell};
use crate::controller::{ControllerHandle, NewTopic, VoterChange};
use crate::sim::world::{self, net, sleep};

const HOSTS: u8 = 5;
const STEPS: usize = 40;

#[derive(Default)]
struct Acknowledged {
    topics: Vec<String>,
    voter_changes: usize,
}

async fn work(handle: ControllerHandle, step: usize, done: Rc<RefCell<Acknowledged>>) {
    if let Ok(view) = handle.describe_quorum().await {
        let replica = fastrand::choice(&view.replicas).unwrap();
        let change = VoterChange {
            node: replica.node,
            directory: replica.directory.unwrap(),
            add: !replica.is_voter,
        };
        let is_made = handle.change_voters(change).await == Ok(Ok(()));
        done.borrow_mut().voter_changes += usize::from(is_made);
    }
    let name = format!("step-{step}");
    let created = handle.create_topics(vec![NewTopic::named(&name)], false);
    if matches!(created.await, Ok(Ok(results)) if results[0].is_ok()) {
        done.borrow_mut().topics.push(name);
    }
}

/// No node that believes itself active, and holds a lease, is fenced in a later image.
fn assert_leases(rig: &Rig) {
    let applied = |host| rig.run(host).handle.applied();
    for host in rig.running() {
        if rig.state(host) == State::Ready && rig.holds_lease(host) && rig.is_active(host, host) {
            let mut ahead = rig
                .running()
                .into_iter()
                .filter(|&other| applied(other) > applied(host));
            assert!(ahead.all(|other| rig.is_active(other, host)), "node {host}");
        }
    }
}

fn mend(rig: &mut Rig) {
    net::mend_all();
    for host in 1..=HOSTS {
        match rig.running().contains(&host) {
            true => rig.run(host).process.resume(),
            false => rig.start(host),
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_and_no_lease_outlasts_its_fence() {
    tell(|| async {
        let mut rig = Rig::default();
        (1..=HOSTS).for_each(|host| rig.add(host, &[bootstrap(&[1, 2, 3])]).start(host));
        rig.await_ready().await;
        let done = Rc::new(RefCell::new(Acknowledged::default()));
        for step in 0..STEPS {
            let asked = fastrand::choice(rig.running()).unwrap();
            world::spawn(work(rig.run(asked).handle.clone(), step, done.clone()));
            sleep(Duration::from_millis(fastrand::u64(..30))).await;
            let victim = fastrand::choice(rig.running()).unwrap();
            match fastrand::u8(..6) {
                0 if rig.running().len() > 1 => rig.kill(victim),
                1 => isolate(victim),
                2 => rig.run(victim).process.pause(),
                _ => mend(&mut rig),
            }
            for _ in 0..fastrand::u32(..200) {
                sleep(Duration::from_millis(20)).await;
                assert_leases(&rig);
            }
        }
        mend(&mut rig);
        rig.await_ready().await;
        // Its answer brings that node's image up to date.
        rig.create(1, NewTopic::named("last")).await;
        let (image, done) = (rig.run(1).handle.image(), done.borrow());
        assert!(done.voter_changes > 0 && !done.topics.is_empty());
        assert!(done.topics.iter().all(|name| image.topic(name).is_some()));
    });
}
