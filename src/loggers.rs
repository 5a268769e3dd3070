//! The levels of the process's log, under names like those of Kafka's loggers: a module's path
//! with dots. Any thread may change them. As in Kafka, a change lasts until the process ends.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::{Registry, reload};

pub const ROOT: &str = "root";

/// The loggers that exist besides the root and those in `RUST_LOG`.
const NAMES: [&str; 9] = [
    "bobbin",
    "bobbin.api",
    "bobbin.controller",
    "bobbin.group",
    "bobbin.partition",
    "bobbin.server",
    "bobbin.shard",
    "bobbin.storage",
    "openraft",
];

/// Nothing is logged as fatal: such an error ends the process with a message of its own.
const LEVELS: [(&str, LevelFilter); 6] = [
    ("TRACE", LevelFilter::TRACE),
    ("DEBUG", LevelFilter::DEBUG),
    ("INFO", LevelFilter::INFO),
    ("WARN", LevelFilter::WARN),
    ("ERROR", LevelFilter::ERROR),
    ("FATAL", LevelFilter::OFF),
];

/// A logger without a level has its parent's.
type Levels = BTreeMap<String, Option<Level>>;

static LOGGERS: Mutex<Levels> = Mutex::new(Levels::new());
static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(&'static str, LevelFilter);

impl Level {
    pub fn parse(name: &str) -> Option<Self> {
        Self::all().find(|level| level.0 == name)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        LEVELS.into_iter().map(|(name, filter)| Self(name, filter))
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    fn of(filter: LevelFilter) -> Option<Self> {
        Self::all().find(|level| level.1 == filter)
    }
}

/// The filter of the process's subscriber. Called once.
pub fn filter(initial: Targets) -> reload::Layer<Targets, Registry> {
    *LOGGERS.lock().expect("a panic aborts") = levels_of(&initial);
    let (layer, handle) = reload::Layer::new(initial);
    FILTER.set(handle).expect("a process has one subscriber");
    layer
}

/// Each logger, with the level that it has or inherits.
pub fn levels() -> BTreeMap<String, Level> {
    effective(&LOGGERS.lock().expect("a panic aborts"))
}

/// Sets or unsets the levels of loggers that exist.
pub fn change(changes: &[(String, Option<Level>)]) {
    let mut loggers = LOGGERS.lock().expect("a panic aborts");
    for (name, level) in changes {
        let shown = level.map_or("that of its parent", Level::name);
        tracing::warn!("The level of the logger {name} is now {shown}");
        loggers.insert(name.clone(), *level);
    }
    if let Some(filter) = FILTER.get() {
        (filter.reload(targets(&loggers))).expect("the subscriber lasts as long as the process");
    }
}

fn levels_of(targets: &Targets) -> Levels {
    let mut levels = Levels::from(NAMES.map(|name| (name.to_owned(), None)));
    let root = targets.default_level().unwrap_or(LevelFilter::OFF);
    for (target, filter) in targets.iter().chain([(ROOT, root)]) {
        levels.insert(target.replace("::", "."), Level::of(filter));
    }
    levels
}

fn effective(levels: &Levels) -> BTreeMap<String, Level> {
    let level = |name: &str| {
        let lineage = std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0));
        lineage.chain([ROOT]).find_map(|name| *levels.get(name)?)
    };
    let names = levels.keys();
    names
        .filter_map(|name| Some((name.clone(), level(name)?)))
        .collect()
}

fn targets(levels: &Levels) -> Targets {
    let set = levels
        .iter()
        .filter_map(|(name, level)| Some((name, (*level)?)));
    set.fold(Targets::new(), |targets, (name, level)| match &**name {
        ROOT => targets.with_default(level.1),
        _ => targets.with_target(name.replace('.', "::"), level.1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logger_without_a_level_has_its_parents() {
        let mut levels = levels_of(&"warn,bobbin=info".parse().unwrap());
        levels.insert("bobbin.storage".into(), Level::parse("DEBUG"));
        let described = effective(&levels);
        let names = ["root", "openraft", "bobbin.api", "bobbin.storage"];
        assert_eq!(
            names.map(|name| described[name].name()),
            ["WARN", "WARN", "INFO", "DEBUG"]
        );

        let debugs = |target| targets(&levels).would_enable(target, &tracing::Level::DEBUG);
        assert!(debugs("bobbin::storage::journal"));
        assert!(!debugs("bobbin::api"));
    }
}
