//! Runs a story against both brokers and compares what they said.

mod aliases;
#[path = "../../common/connection.rs"]
mod connection;
mod session;
#[path = "../../common/writer.rs"]
mod writer;

use std::{
    env, fs, panic,
    path::Path,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

pub use aliases::Aliases;
use bobbin::model::Timestamp;
pub use connection::{Connection, frame};
use indexmap::IndexMap;
use kafka_protocol::{
    messages::TopicName,
    protocol::{Message, StrBytes},
};
pub use session::{Normalise, Session, Step};
use similar::{ChangeTag, TextDiff};
use uuid::Uuid;
pub use writer::Writer;

use crate::differences;

/// How long a broker may take to answer, or to settle after a change.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Makes topic names unique, and tells a broker's clock from the earlier times in records.
static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: TopicName,
    pub id: Uuid,
}

/// A time for records: `ms` after an hour ago, so that retention leaves them alone.
pub fn time(ms: i64) -> Timestamp {
    Timestamp(STARTED.0 - 3_600_000 + ms)
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn versions<M: Message>() -> std::ops::RangeInclusive<i16> {
    M::VERSIONS.min..=M::VERSIONS.max
}

/// Repeats `attempt` until it gives a value. Kafka applies many changes after it has replied.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Fails if the brokers' transcripts of `story` differ in a way that is not listed. `name` goes
/// into the names of the story's topics.
pub fn compare(name: &str, story: impl Fn(&mut Session) + Sync) {
    compare_on("", name, story);
}

/// On the listeners whose variables have `listener` in front.
pub fn compare_on(listener: &str, name: &str, story: impl Fn(&mut Session) + Sync) {
    let prefix = format!("{name}-{}", STARTED.0);
    let brokers = [("kafka", "KAFKA_ADDR"), ("bobbin", "BOBBIN_ADDR")].map(|(broker, variable)| {
        let variable = format!("{listener}{variable}");
        let address = env::var(&variable);
        let address = address.unwrap_or_else(|_| panic!("set {variable} to {broker}'s HOST:PORT"));
        (broker, address)
    });
    let [kafka, bobbin] = thread::scope(|scope| {
        let runs = brokers.each_ref().map(|(broker, address)| {
            let run = || {
                let mut session = Session::new(address, &prefix);
                story(&mut session);
                let steps = session.into_steps();
                save(&format!("{name}.{}", *broker), &steps);
                steps
            };
            let thread = thread::Builder::new().name(format!("{name} on {broker}"));
            thread.spawn_scoped(scope, run).unwrap()
        });
        runs.map(|run| run.join().unwrap_or_else(|e| panic::resume_unwind(e)))
    });

    assert!(!kafka.is_empty(), "the story records nothing");
    assert_eq!(kafka.len(), bobbin.len(), "the story took different paths");
    let steps = kafka.iter().zip(&bobbin);
    // A fault tends to show at every version, and is printed once.
    let mut mismatches: IndexMap<String, Vec<String>> = IndexMap::new();
    for (kafka, bobbin) in steps {
        if let Some(diff) = mismatch(kafka, bobbin) {
            mismatches.entry(diff).or_default().push(kafka.title());
        }
    }
    let report = mismatches
        .iter()
        .map(|(diff, titles)| format!("## {}\n{diff}", titles.join(", ")));
    let report = report.collect::<Vec<_>>().join("\n");
    assert!(report.is_empty(), "- is Kafka, + is Bobbin\n\n{report}");
}

fn mismatch(kafka: &Step, bobbin: &Step) -> Option<String> {
    let complaint = match differences::find(&kafka.label) {
        None if kafka == bobbin => return None,
        None => String::new(),
        Some(listed) if listed.holds(&kafka.outcome, &bobbin.outcome) => return None,
        Some(listed) => format!("is not as listed: {listed:?}\n"),
    };
    let diff = TextDiff::from_lines(&kafka.outcome, &bobbin.outcome);
    let changes = diff
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Equal);
    let lines = changes.map(|change| format!("{} {}\n", change.tag(), change.value().trim()));
    Some(complaint + &lines.collect::<String>())
}

fn save(file: &str, steps: &[Step]) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
    let entry = |step: &Step| format!("## {}\n{}\n", step.title(), step.outcome);
    fs::create_dir_all(&directory).unwrap();
    let transcript: String = steps.iter().map(entry).collect();
    fs::write(directory.join(file), transcript).unwrap();
}
