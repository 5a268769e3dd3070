use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Candidate, Problem, Slot, assign};

fn newcomer(subscription: usize) -> Candidate {
    let previous = Vec::new();
    Candidate {
        subscription,
        previous,
    }
}

/// Assigns, checks that each subscribed partition has one subscriber, and returns how many
/// partitions were taken from a member.
fn advance(assignor: &str, problem: &mut Problem) -> usize {
    let shares = assign(assignor, problem);
    let (mut all, mut moved) = (BTreeSet::new(), 0);
    for (member, share) in problem.members.iter_mut().zip(shares) {
        for &(topic, index) in &share {
            assert!(problem.subscriptions[member.subscription].contains(&topic));
            assert!(index < problem.topics[topic] && all.insert((topic, index)));
        }
        let kept: BTreeSet<&Slot> = share.iter().collect();
        moved += member.previous.iter().filter(|s| !kept.contains(s)).count();
        member.previous = share;
    }
    let wanted = problem.audiences().into_iter().zip(&problem.topics);
    let wanted: i32 = wanted
        .filter(|topic| topic.0 > 0)
        .map(|topic| topic.1)
        .sum();
    assert_eq!(all.len(), wanted as usize);
    moved
}

fn alike(topics: Vec<i32>, members: usize) -> Problem {
    Problem {
        subscriptions: vec![(0..topics.len()).collect()],
        topics,
        members: (0..members).map(|_| newcomer(0)).collect(),
    }
}

#[test]
fn uniform_moves_only_a_newcomers_share_and_nothing_when_one_leaves() {
    let mut problem = alike(vec![100, 7, 1, 392], 1);
    advance("uniform", &mut problem);
    for members in 2..60 {
        problem.members.push(newcomer(0));
        assert_eq!(advance("uniform", &mut problem), 500 / members);
    }
    for members in (1..59).rev() {
        problem.members.swap_remove(members / 2);
        assert_eq!(advance("uniform", &mut problem), 0);
        let mut loads = problem.members.iter().map(|member| member.previous.len());
        assert!(loads.all(|load| load == 500 / members || load == 500_usize.div_ceil(members)));
    }
}

#[test]
fn range_splits_equal_topics_alike() {
    let shares = assign("range", &alike(vec![5, 5, 1], 3));
    assert_eq!(shares[0], [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]);
    assert_eq!(shares[1], [(0, 2), (0, 3), (1, 2), (1, 3)]);
    assert_eq!(shares[2], [(0, 4), (1, 4)]);
}

#[test]
fn any_subscriptions_are_served_and_uniform_leaves_no_move_that_would_even_out() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let topics: Vec<_> = (0..random.usize(..8)).map(|_| random.i32(1..20)).collect();
        let mut subscription = |_| (0..topics.len()).filter(|_| random.bool()).collect();
        let mut problem = Problem {
            subscriptions: (0..4).map(&mut subscription).collect(),
            topics,
            members: Vec::new(),
        };
        for _ in 0..12 {
            problem.members.retain(|_| random.u8(..8) > 0);
            problem.members.push(newcomer(random.usize(..4)));
            problem.members[0].subscription = random.usize(..4);
            if random.u8(..4) == 0 {
                advance("range", &mut problem);
            }
            advance("uniform", &mut problem);
            for (giver, taker) in
                (problem.members.iter()).flat_map(|a| problem.members.iter().map(move |b| (a, b)))
            {
                let topics = &problem.subscriptions[taker.subscription];
                let could_give = giver.previous.iter().any(|slot| topics.contains(&slot.0));
                assert!(
                    !could_give || giver.previous.len() <= taker.previous.len() + 1,
                    "seed {seed}"
                );
            }
            assert_eq!(advance("uniform", &mut problem), 0);
        }
    }
}

#[test]
fn round_robin_deals_across_topics_and_passes_over_who_does_not_subscribe() {
    let mut problem = alike(vec![3, 3], 2);
    let shares = assign("roundrobin", &problem);
    assert_eq!(shares, [[(0, 0), (0, 2), (1, 1)], [(0, 1), (1, 0), (1, 2)]]);

    problem.subscriptions.push(vec![1]);
    problem.members[1].subscription = 1;
    assert_eq!(assign("roundrobin", &problem)[1], [(1, 0), (1, 2)]);
}
