//! Members of both protocols join, stall, crash and return, replies are late or lost, the topic
//! grows, and the coordinator crashes and loads a compacted log.
//!
//! At every moment no partition has two owners, no commit of a former owner is accepted, and no
//! acknowledged commit is lost. Once the trouble ends, each partition gets an owner.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::player::{Player, Reply, Sent, Style};
use super::rig::{G, Rig, T, name};
use crate::storage::tests::for_seeds;

const SEEDS: u64 = 24;
const TICK_MS: i64 = 250;
const TROUBLE_TICKS: usize = 1_000;
const CALM_TICKS: usize = 240;
const SEATS: usize = 5;

/// A process, which may be down.
#[derive(Default)]
struct Seat {
    player: Option<Player>,
    /// Its request, and whether the reply has been flushed.
    sent: Option<(Sent, bool)>,
    stalled_until: i64,
    /// What it lost while it was stalled, and still commits for when it wakes.
    forfeited: Vec<i32>,
    planned_for: usize,
}

struct Simulation {
    seed: u64,
    random: Rng,
    rig: Rig,
    styles: &'static [Style],
    seats: [Seat; SEATS],
    last_offset: i64,
    acknowledged: BTreeMap<i32, i64>,
    seen: Seen,
}

/// Shows that a run has reached what it is meant to test.
#[derive(Debug, Default)]
struct Seen {
    runs: u64,
    commits: usize,
    refused_zombies: usize,
    upgrades: usize,
    downgrades: usize,
}

impl Simulation {
    fn run(seed: u64, styles: &'static [Style], seen: Seen) -> Seen {
        let delay = ["0", "1000"][seed as usize % 2];
        let assignor = ["uniform", "range"][seed as usize / 2 % 2];
        let settings = [
            ("group.initial.rebalance.delay.ms", delay),
            ("group.consumer.assignors", assignor),
        ];
        let mut sim = Self {
            seed,
            random: Rng::with_seed(seed),
            rig: Rig::new(7, &settings),
            styles,
            seats: Default::default(),
            last_offset: 0,
            acknowledged: BTreeMap::new(),
            seen,
        };
        (0..TROUBLE_TICKS).for_each(|_| sim.tick(true));
        (0..CALM_TICKS).for_each(|_| sim.tick(false));
        let size = sim.rig.image.topic("t").unwrap().partitions.len();
        let players: Vec<_> = sim.seats.iter().flat_map(|seat| &seat.player).collect();
        let counts = players.iter().map(|player| player.owned.len());
        let is_even = counts
            .clone()
            .all(|count| count.abs_diff(size / SEATS) <= 1);
        let is_settled = counts.sum::<usize>() == size && is_even && sim.rig.state() == "Stable";
        assert!(
            is_settled,
            "seed {seed}: {} with {players:#?}",
            sim.rig.state()
        );
        sim.crash();
        sim.seen
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.random.u32(..one_in) == 0
    }

    fn kind(&self) -> Option<bool> {
        let mut live = self
            .rig
            .coordinator
            .list()
            .filter(|g| *g.group_state != *"Empty");
        live.next().map(|group| *group.group_type == *"consumer")
    }

    fn tick(&mut self, trouble: bool) {
        let was_consumer = self.kind();
        self.rig.pass(TICK_MS);
        for seat in &mut self.seats {
            if let Some(player) = &mut seat.player {
                seat.forfeited.extend(player.check_lease(self.rig.ms));
            }
        }
        let mut order: Vec<_> = (0..SEATS).collect();
        self.random.shuffle(&mut order);
        for place in order {
            if trouble {
                self.disturb(place);
            }
            self.play(place, trouble);
            self.check_owners();
        }
        self.seen.upgrades += usize::from((was_consumer, self.kind()) == (Some(false), Some(true)));
        self.seen.downgrades +=
            usize::from((was_consumer, self.kind()) == (Some(true), Some(false)));

        if trouble && self.chance(400) {
            self.rig.grow(T, 1);
        }
        self.collect_answers();
        if trouble && self.chance(60) {
            self.crash();
        } else if !trouble || !self.chance(3) {
            self.rig.flush();
            for (sent, is_flushed) in self.seats.iter_mut().flat_map(|seat| &mut seat.sent) {
                *is_flushed = matches!(sent, Sent::Answered(_));
            }
        }
    }

    fn disturb(&mut self, place: usize) {
        let seat = &mut self.seats[place];
        match self.random.u32(..500) {
            0..3 => seat.stalled_until = self.rig.ms + self.random.i64(1_000..15_000),
            fate @ 3..9 => {
                let Some(player) = seat.player.take() else {
                    return;
                };
                *seat = Seat {
                    planned_for: player.planned_for,
                    ..Seat::default()
                };
                if fate < 6 {
                    player.leave(&mut self.rig);
                }
            }
            9..30 if seat.sent.take().is_some() => seat.player.as_mut().unwrap().miss_reply(),
            _ => {}
        }
    }

    fn play(&mut self, place: usize, trouble: bool) {
        if self.seats[place].player.is_none() && (!trouble || self.chance(30)) {
            self.start(place);
        }
        let hesitates = trouble && self.chance(3);
        if hesitates || self.seats[place].stalled_until > self.rig.ms {
            return;
        }
        self.commit_as_zombie(place);
        let seat = &mut self.seats[place];
        let Some(player) = &mut seat.player else {
            return;
        };
        match seat.sent.take_if(|(_, is_flushed)| *is_flushed) {
            Some((Sent::Answered(Reply::Commit(0, partition, offset)), _)) => {
                let known = self.acknowledged.entry(partition).or_default();
                *known = offset.max(*known);
                self.seen.commits += 1;
            }
            Some((Sent::Answered(reply), _)) => {
                player.receive(reply, &self.rig);
                // A reply that it reads too late gives it nothing.
                player.check_lease(self.rig.ms);
            }
            _ => {}
        }
        if seat.sent.is_none() {
            let sent = match self.random.choice(&player.owned) {
                Some(&partition) if player.is_at_rest() && self.random.u8(..3) == 0 => {
                    self.last_offset += 1;
                    let code = player.commit(&mut self.rig, partition, self.last_offset);
                    Sent::Answered(Reply::Commit(code, partition, self.last_offset))
                }
                _ => player.send(&mut self.rig),
            };
            seat.sent = Some((sent, false));
        }
    }

    fn start(&mut self, place: usize) {
        let mut style = *self.random.choice(self.styles).unwrap();
        let instance = (place < 2).then(|| name(&format!("instance-{place}")));
        // If it came back between the two rounds of a rebalance, nobody would start the second.
        if instance.is_some() && style == Style::Cooperative {
            style = Style::Eager;
        }
        let mut player = Player::new(style, instance, self.rig.waiter().0);
        player.planned_for = self.seats[place].planned_for;
        self.seats[place].player = Some(player);
    }

    fn commit_as_zombie(&mut self, place: usize) {
        for partition in std::mem::take(&mut self.seats[place].forfeited) {
            let mut players = self.seats.iter().flat_map(|seat| &seat.player);
            if players.any(|player| player.owned.contains(&partition)) {
                let zombie = self.seats[place].player.as_ref().unwrap();
                let code = zombie.commit(&mut self.rig, partition, -1);
                assert_ne!(code, 0, "seed {}: a former owner has committed", self.seed);
                self.seen.refused_zombies += 1;
            }
        }
    }

    fn collect_answers(&mut self) {
        for (sent, _) in self.seats.iter_mut().flat_map(|seat| &mut seat.sent) {
            if let Sent::Parked(waiter) = *sent
                && let Some(answer) = self.rig.answer(waiter)
            {
                *sent = Sent::Answered(Reply::Parked(answer));
            }
        }
        self.rig.coordinator.outbox.answers.clear();
    }

    fn check_owners(&self) {
        let mut owners = BTreeMap::new();
        for player in self.seats.iter().flat_map(|seat| &seat.player) {
            for partition in &player.owned {
                if let Some(other) = owners.insert(partition, player) {
                    let (seed, ms) = (self.seed, self.rig.ms);
                    panic!(
                        "seed {seed}, {ms} ms: two owners of {partition}: {player:?}, {other:?}"
                    );
                }
            }
        }
    }

    /// The last records may have reached the disk although nobody was told.
    fn crash(&mut self) {
        let describe = |rig: &mut Rig| rig.act(|all, world| all.describe_consumer(world, &G).ok());
        let before = self.random.bool().then(|| {
            self.rig.flush();
            describe(&mut self.rig)
        });
        if self.random.bool() {
            self.rig.compact(self.random.usize(..=self.rig.log.len()));
        }
        self.rig.crash();
        if let Some(before) = before {
            assert_eq!(
                describe(&mut self.rig),
                before,
                "seed {}: replay differs",
                self.seed
            );
        }
        for seat in &mut self.seats {
            if seat.sent.take_if(|(_, is_flushed)| !*is_flushed).is_some() {
                seat.player.as_mut().unwrap().miss_reply();
            }
        }
        let stored: BTreeMap<_, _> = self.rig.offsets().iter().map(|o| (o.1, o.2)).collect();
        for (partition, offset) in &self.acknowledged {
            let is_kept = stored.get(partition) >= Some(offset);
            assert!(
                is_kept,
                "seed {}: an acknowledged commit is lost",
                self.seed
            );
        }
    }
}

/// Returns what was seen, unless `BOBBIN_SEEDS` asks for too few runs to judge that.
fn simulate(styles: &'static [Style]) -> Option<Seen> {
    let mut seen = Seen::default();
    for_seeds(SEEDS, |seed| {
        seen = Simulation::run(seed, styles, std::mem::take(&mut seen));
        seen.runs += 1;
    });
    let seen = Some(seen).filter(|seen| seen.runs >= SEEDS)?;
    assert!(
        seen.commits > 1_000 && seen.refused_zombies > 10,
        "{seen:?}"
    );
    Some(seen)
}

#[test]
fn classic_members_never_share_a_partition_or_lose_a_commit() {
    simulate(&[Style::Eager, Style::Cooperative]);
}

#[test]
fn consumers_never_share_a_partition_or_lose_a_commit() {
    simulate(&[Style::Consumer]);
}

#[test]
fn nor_do_they_while_the_group_changes_its_protocol() {
    let seen = simulate(&[
        Style::Eager,
        Style::Cooperative,
        Style::Cooperative,
        Style::Consumer,
    ]);
    assert!(seen.is_none_or(|seen| seen.upgrades > 10 && seen.downgrades > 10));
}
