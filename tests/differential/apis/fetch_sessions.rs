//! Incremental fetch sessions.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{FetchRequest, fetch_request::ForgottenTopic};

use super::{fetch, produce};
use crate::rig::{Session, Topic, compare, versions};

const FIRST_VERSION: i16 = 7;
const OPEN: i32 = 0;
const CLOSE: i32 = -1;

/// A client's side of a session.
struct Fetcher {
    topic: Topic,
    version: i16,
    id: i32,
    epoch: i32,
}

impl Fetcher {
    fn open(s: &mut Session, topic: &Topic, version: i16, positions: &[(i32, i64)]) -> Self {
        let request = fetch::request(topic, positions).with_session_epoch(OPEN);
        Self {
            topic: topic.clone(),
            version,
            id: s.step("opening", version, &request).unwrap().session_id,
            epoch: OPEN,
        }
    }

    /// The next request, which adds or moves these partitions.
    fn next(&mut self, positions: &[(i32, i64)]) -> FetchRequest {
        self.epoch += 1;
        let mut request = fetch::request(&self.topic, positions);
        request.topics.retain(|topic| !topic.partitions.is_empty());
        request
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
    }

    fn step(&mut self, s: &mut Session, label: &str, positions: &[(i32, i64)]) {
        s.step(label, self.version, &self.next(positions));
    }
}

fn session_versions() -> impl Iterator<Item = i16> {
    versions::<FetchRequest>().filter(|&v| v >= FIRST_VERSION)
}

#[test]
fn a_session_reports_only_what_changed() {
    compare("sessions", |s| {
        for v in session_versions() {
            let topic = s.create_topic(&format!("v{v}"), 3, &[]);
            s.append(&topic, 0, produce::batch(&[1]));
            let mut fetcher = Fetcher::open(s, &topic, v, &[(0, 0), (1, 0)]);
            fetcher.step(s, "unread data comes again", &[]);
            fetcher.step(s, "nothing new", &[(0, 1)]);
            s.append(&topic, 1, produce::batch(&[2]));
            fetcher.step(s, "new data", &[]);
            s.append(&topic, 1, produce::batch(&[3]));
            fetcher.step(s, "only a watermark moved", &[(1, 2)]);
            fetcher.step(s, "an empty partition joins", &[(2, 0)]);

            let forgotten = ForgottenTopic::default()
                .with_topic(topic.name.clone())
                .with_topic_id(topic.id)
                .with_partitions(vec![0, 9]);
            s.append(&topic, 0, produce::batch(&[4]));
            let request = fetcher
                .next(&[])
                .with_forgotten_topics_data(vec![forgotten]);
            s.step("a partition leaves", v, &request);
            fetcher.step(s, "errors", &[(2, 50), (7, 0)]);
            fetcher.step(s, "errors come again", &[]);
            fetcher.step(s, "an error ends", &[(2, 0)]);
        }
    });
}

#[test]
fn a_wrong_id_or_epoch_is_refused() {
    compare("session-errors", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let at = |id, epoch| {
            let request = fetch::request(&topic, &[(0, 0)]);
            request.with_session_id(id).with_session_epoch(epoch)
        };
        for v in session_versions() {
            let id = Fetcher::open(s, &topic, v, &[(0, 0)]).id;
            s.step("an epoch ahead", v, &at(id, 2));
            s.step("the right epoch", v, &at(id, 1));
            s.step("an epoch behind", v, &at(id, 1));
            s.step("no id", v, &at(0, 1));
            let other_kind = if v >= 13 { 12 } else { 13 };
            s.step("names and ids mixed", other_kind, &at(id, 2));
            let reopened = s.step("opening anew", v, &at(id, OPEN)).unwrap().session_id;
            s.step("the replaced session", v, &at(id, 2));
            s.step("closing", v, &at(reopened, CLOSE));
            s.step("the closed session", v, &at(reopened, 1));

            let mut fetcher = Fetcher::open(s, &topic, v, &[(0, 0)]);
            let forgotten = ForgottenTopic::default()
                .with_topic(topic.name.clone())
                .with_topic_id(topic.id)
                .with_partitions(vec![0]);
            let request = fetcher
                .next(&[])
                .with_forgotten_topics_data(vec![forgotten]);
            s.step("the last partition leaves", v, &request);
            fetcher.step(s, "the emptied session", &[(0, 0)]);
        }
    });
}

#[test]
fn partitions_take_turns_under_a_byte_limit() {
    compare("session-turns", |s| {
        let topic = s.create_topic("t", 3, &[]);
        let mut fetcher = Fetcher::open(s, &topic, 12, &[(0, 0), (1, 0), (2, 0)]);
        for index in 0..3 {
            s.append(&topic, index, produce::batch(&[1]));
        }
        for turn in 0..4 {
            s.step(
                &format!("turn {turn}"),
                12,
                &fetcher.next(&[]).with_max_bytes(1),
            );
        }
    });
}

#[test]
fn an_empty_incremental_fetch_still_waits() {
    compare("session-wait", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let mut fetcher = Fetcher::open(s, &topic, 18, &[(0, 0)]);
        let start = Instant::now();
        s.step("nothing new", 18, &fetcher.next(&[]).with_max_wait_ms(300));
        s.note("waited", start.elapsed() >= Duration::from_millis(250));
    });
}
