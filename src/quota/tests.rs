use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::MAX_ACCOUNTS;
use super::{Leases, Ledger, Tab};
use crate::metadata::{Image, QuotaEntity, QuotaKind, QuotaName, Rate, Record};
use crate::security::Principal;

const SECOND: Duration = Duration::from_secs(1);

struct Node {
    image: Image,
    cores: [Rc<Leases>; 2],
}

impl Node {
    /// Every client id may produce `rate`, and save it up for ten seconds.
    fn new(rate: f64) -> Self {
        let ledger = Arc::new(Ledger::default());
        let mut node = Self {
            image: Image::default(),
            cores: [(); 2].map(|()| Leases::new(ledger.clone(), 10 * SECOND, SECOND)),
        };
        node.set(rate);
        node
    }

    fn set(&mut self, rate: f64) {
        let entity = QuotaEntity {
            client_id: QuotaName::Default,
            ..QuotaEntity::default()
        };
        let rates = [(QuotaKind::Produce, Rate(rate))].into();
        self.image.apply(Record::Quotas(entity, rates)).unwrap();
    }

    fn tab(&self, core: usize, client_id: &str, now: Instant) -> Box<Tab> {
        let (mut tab, user) = (None, Principal::anonymous());
        let quotas = (&self.cores[core], self.image.quotas());
        Tab::renew(&mut tab, quotas, (&user, client_id.as_bytes()), now);
        tab.unwrap()
    }
}

#[test]
fn a_client_that_heeds_its_throttles_gets_the_rate_on_one_core_or_on_two() {
    for cores in [1, 2] {
        let (node, began) = (Node::new(100_000.0), Instant::now());
        let tabs = [0, 1].map(|core| node.tab(core, "a", began));
        let (mut now, mut sent) = (began, 0);
        while now < began + 90 * SECOND {
            now += tabs[sent % cores].produce(100, now);
            sent += 1;
        }
        assert!((99_900..100_100).contains(&sent), "{sent}");
    }
}

#[test]
fn a_debt_outlasts_its_connection_and_is_paid_at_a_new_rate() {
    let (mut node, now) = (Node::new(1000.0), Instant::now());
    assert_eq!(node.tab(0, "a", now).produce(110_000, now), 100 * SECOND);
    assert_eq!(node.tab(0, "b", now).produce(1, now), Duration::ZERO);
    assert_eq!(node.tab(1, "a", now).produce(0, now), 100 * SECOND);
    node.set(10_000.0);
    assert_eq!(node.tab(1, "a", now).produce(0, now), SECOND);
}

#[test]
fn connections_that_come_and_go_waste_no_quota() {
    let (node, now) = (Node::new(1000.0), Instant::now());
    for _ in 0..9000 {
        assert_eq!(node.tab(0, "a", now).produce(1, now), Duration::ZERO);
    }
}

#[test]
fn clients_beyond_the_limit_share_an_account_until_others_are_forgotten() {
    let (node, now) = (Node::new(1000.0), Instant::now());
    let produce = |id: usize, now| node.tab(0, &id.to_string(), now).produce(10_000, now);
    assert!((0..=MAX_ACCOUNTS).all(|id| produce(id, now).is_zero()));
    assert_eq!(produce(MAX_ACCOUNTS + 1, now), 10 * SECOND);
    assert_eq!(node.cores[0].ledger().accounts(), MAX_ACCOUNTS + 1);
    assert!(produce(MAX_ACCOUNTS + 2, now + 30 * SECOND).is_zero());
    assert_eq!(node.cores[0].ledger().accounts(), 1);
}
