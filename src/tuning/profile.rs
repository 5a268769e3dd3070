//! Hardware profiles: the files of `tuning/profiles`, or an operator's own.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

const COMMON: &str = include_str!("../../tuning/profiles/common.yml");

pub(super) const BUILT_IN: [(&str, &str); 4] = [
    ("nvme", include_str!("../../tuning/profiles/nvme.yml")),
    (
        "sata-ssd",
        include_str!("../../tuning/profiles/sata-ssd.yml"),
    ),
    ("hdd", include_str!("../../tuning/profiles/hdd.yml")),
    ("cloud", include_str!("../../tuning/profiles/cloud.yml")),
];

/// The one value of the `network` section: the CPUs that run no core.
const SPARE: &str = "spare";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Section {
    Sysctl,
    Disk,
    Cpu,
    HugePages,
    Network,
    Filesystem,
    Limits,
    Measured,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    equal: Option<String>,
    at_least: Option<String>,
    at_most: Option<String>,
    reason: String,
}

/// A bound has a number for each of the value's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Equal(String),
    AtLeast(Vec<u64>),
    AtMost(Vec<u64>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Want {
    pub rule: Rule,
    pub reason: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Profile(BTreeMap<(Section, String), Want>);

impl Profile {
    /// A built-in profile by its name, or else a file. Either is laid over the common entries.
    pub fn load(name: &str) -> anyhow::Result<Self> {
        let built_in = BUILT_IN
            .iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(name));
        let text = match built_in {
            Some((_, text)) => text.to_string(),
            None => std::fs::read_to_string(name).with_context(|| {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                format!("the profile {name:?} is none of {names}, nor a file that can be read")
            })?,
        };
        let mut profile = Self::default();
        profile.lay_over(COMMON)?;
        (profile.lay_over(&text)).with_context(|| format!("in the profile {name:?}"))?;
        Ok(profile)
    }

    fn lay_over(&mut self, text: &str) -> anyhow::Result<()> {
        type File = BTreeMap<Section, BTreeMap<String, Option<Entry>>>;
        for (section, entries) in serde_norway::from_str::<File>(text)? {
            for (key, entry) in entries {
                let want = entry.map(Entry::into_want).transpose();
                let want = want.and_then(|want| section.check(&key, want.as_ref()).map(|()| want));
                match want.with_context(|| format!("{key:?}"))? {
                    Some(want) => self.0.insert((section, key), want),
                    None => self.0.remove(&(section, key)),
                };
            }
        }
        Ok(())
    }

    pub(super) fn section(&self, section: Section) -> impl Iterator<Item = (&str, &Want)> {
        let entries = self.0.iter().filter(move |((of, _), _)| *of == section);
        entries.map(|((_, key), want)| (key.as_str(), want))
    }

    pub(super) fn get(&self, section: Section, key: &str) -> Option<&Want> {
        self.0.get(&(section, key.into()))
    }
}

impl Section {
    fn check(self, key: &str, want: Option<&Want>) -> anyhow::Result<()> {
        let keys: &[&str] = match self {
            Self::Network => &["queues", "interrupts"],
            Self::Filesystem => &["type", "options"],
            Self::Limits => &["open_files"],
            Self::Measured => &["flush_p99_microseconds", "flushed_megabytes_per_second"],
            _ => {
                let is_name = |part: &str| !part.is_empty() && !part.contains('/');
                ensure!(key.split('.').all(is_name), "this is no name of a setting");
                return Ok(());
            }
        };
        ensure!(
            keys.contains(&key),
            "its section has {}",
            keys.join(" and ")
        );
        match (self, want.map(|want| &want.rule)) {
            (Self::Network, Some(rule)) if *rule != Rule::Equal(SPARE.into()) => {
                bail!("expected `equal: {SPARE}`, or null to leave it alone")
            }
            (Self::Filesystem, Some(Rule::AtLeast(_) | Rule::AtMost(_))) => {
                bail!("expected `equal`")
            }
            _ => Ok(()),
        }
    }
}

impl Entry {
    fn into_want(self) -> anyhow::Result<Want> {
        let bound = |text: &str| numbers(text).context("a bound is made of whole numbers");
        let rule = match (self.equal, self.at_least, self.at_most) {
            (Some(value), None, None) => Rule::Equal(words(&value)),
            (None, Some(least), None) => Rule::AtLeast(bound(&least)?),
            (None, None, Some(most)) => Rule::AtMost(bound(&most)?),
            _ => bail!("expected one of equal, at_least and at_most"),
        };
        let reason = self.reason;
        Ok(Want { rule, reason })
    }
}

impl Rule {
    /// The nearest value that keeps the rule, unless `current` does.
    pub fn correct(&self, current: &str) -> Option<String> {
        let clamp = |bound: &[u64], nearer: fn(u64, u64) -> u64| {
            let current = numbers(current).filter(|current| current.len() == bound.len());
            let pairs = current.as_deref().unwrap_or(bound).iter().zip(bound);
            join(pairs.map(|(&current, &bound)| nearer(current, bound)))
        };
        let wanted = match self {
            Self::Equal(value) => value.clone(),
            Self::AtLeast(least) => clamp(least, u64::max),
            Self::AtMost(most) => clamp(most, u64::min),
        };
        (wanted != current).then_some(wanted)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal(value) => f.write_str(value),
            Self::AtLeast(least) => write!(f, "at least {}", join(least.iter().copied())),
            Self::AtMost(most) => write!(f, "at most {}", join(most.iter().copied())),
        }
    }
}

/// With single spaces, where the kernel has tabs and a newline.
pub(super) fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn numbers(text: &str) -> Option<Vec<u64>> {
    let numbers: Option<Vec<_>> = text.split_whitespace().map(|n| n.parse().ok()).collect();
    numbers.filter(|numbers| !numbers.is_empty())
}

fn join(numbers: impl Iterator<Item = u64>) -> String {
    Vec::from_iter(numbers.map(|number| number.to_string())).join(" ")
}
