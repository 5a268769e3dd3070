//! Settings as users give them, on a made-up machine.

mod dynamic;
mod files;
mod listeners;
mod node;
mod quorum;
mod topics;

use super::*;

/// Has two threads per physical core, numbered as Linux does on Intel CPUs.
fn machine(physical_cores: usize) -> Machine {
    Machine {
        cpus: (0..2 * physical_cores).collect(),
        physical: (0..physical_cores).collect(),
        cpu_quota: 2 * physical_cores,
        memory_bytes: 16 << 30,
        host_name: "loom".into(),
    }
}

/// `settings` are `key=value`, separated by white space.
fn config_on(machine: &Machine, settings: &str) -> Result<Config, ConfigError> {
    let entries = settings.split_whitespace().map(Entry::from_argument);
    Config::new(&entries.collect::<Result<Vec<_>, _>>()?, machine)
}

#[track_caller]
fn config(settings: &str) -> Config {
    config_on(&machine(2), settings).unwrap()
}

/// Asserts that each of the settings stops the start with a message that has the given words.
#[track_caller]
fn assert_stops(cases: &[(&str, &str)]) {
    for (settings, words) in cases {
        let message = config_on(&machine(2), settings)
            .expect_err(settings)
            .to_string();
        assert!(message.contains(words), "{settings} gave: {message}");
    }
}

fn live(config: &Config) -> LiveConfig {
    LiveConfig::resolve(config, &Overrides::new(), &Overrides::new())
}

/// `settings` are `key=value`, separated by white space.
fn overrides(settings: &str) -> Overrides {
    let pairs = settings
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    pairs
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}
