//! The types that a setting's value can have, and the check of a text against each.

use std::collections::BTreeMap;
use std::net::IpAddr;

/// A type with its range.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Bool,
    /// Kafka's 32-bit `INT`, from the first bound to the second.
    Int(i32, i32),
    /// Kafka's 64-bit `LONG`, from the bound upwards.
    Long(i64),
    Double,
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// A list of these words, which may be empty.
    AnyOf(&'static [&'static str]),
    GzipLevel,
    /// `*`, or a list of `partition:broker`.
    Replicas,
    /// Anything. It is never described or shown.
    Password,
    /// A list of `address:count`.
    AddressCounts,
    /// Anything; the label says what the code that reads the setting expects.
    Text(&'static str),
}

/// A type as clients are told it. `as i8` gives Kafka's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ValueType {
    Unknown = 0,
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// How the words of [`Kind::OneOf`] and [`Kind::AnyOf`] are compared.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    /// For topics, so that what is stored here is valid on Kafka too.
    Exact,
    Ignored,
}

impl Kind {
    /// The value in its usual spelling, or Kafka's words for what is wrong with it.
    pub fn check(self, text: &str, case: Case) -> Result<String, String> {
        let text = text.trim();
        match self {
            Self::Bool => word(text, &["true", "false"], Case::Ignored)
                .map_err(|_| "Expected value to be either true or false".into()),
            Self::Int(min, max) => within(int(text)?, min, max),
            Self::Long(min) => {
                let number = text.parse().map_err(|_| "Not a number of type LONG")?;
                within(number, min, i64::MAX)
            }
            Self::Double => double(text).map(|_| text.into()),
            Self::Ratio => {
                let ratio = double(text)?;
                within(ratio, 0.0, 1.0).map(|_| format!("{ratio:?}"))
            }
            Self::OneOf(words) => word(text, words, case),
            Self::AnyOf(_) if text.is_empty() => Ok(String::new()),
            Self::AnyOf(words) => {
                let items = text.split(',').map(|item| word(item.trim(), words, case));
                Ok(items.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Self::GzipLevel => match int(text)? {
                level @ (-1 | 1..=9) => Ok(level.to_string()),
                _ => Err("Value must be between 1 and 9 or equal to -1".into()),
            },
            Self::Replicas if text == "*" || items(text).all(is_replica) => Ok(text.into()),
            Self::Replicas => Err("Value must be '*' or a list of partitionId:brokerId".into()),
            Self::AddressCounts => address_counts(text).map(|_| text.into()),
            Self::Text(_) if self.value_type() == ValueType::List => {
                Ok(Vec::from_iter(items(text)).join(","))
            }
            Self::Text(_) | Self::Password => Ok(text.into()),
        }
    }

    pub fn value_type(self) -> ValueType {
        match self {
            Self::Bool => ValueType::Boolean,
            Self::Int(..) | Self::GzipLevel => ValueType::Int,
            Self::Long(_) => ValueType::Long,
            Self::Double | Self::Ratio => ValueType::Double,
            Self::AnyOf(_) | Self::Replicas => ValueType::List,
            Self::Text(label) if label.starts_with("list") => ValueType::List,
            Self::Password => ValueType::Password,
            Self::Text("class") => ValueType::Class,
            Self::OneOf(_) | Self::AddressCounts | Self::Text(_) => ValueType::String,
        }
    }
}

/// The items of a comma-separated list, without blank ones.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    let items = list.split(',').map(str::trim);
    items.filter(|item| !item.is_empty())
}

pub(super) fn address_counts(list: &str) -> Result<BTreeMap<IpAddr, usize>, String> {
    let pair = |item: &str| {
        let (address, count) = item.rsplit_once(':')?;
        let address: IpAddr = address.trim().trim_matches(['[', ']']).parse().ok()?;
        Some((address.to_canonical(), count.trim().parse().ok()?))
    };
    let pairs: Option<_> = items(list).map(pair).collect();
    pairs
        .ok_or_else(|| "Value must be a list of address:count. Host names are not looked up".into())
}

fn int(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| "Not a number of type INT".into())
}

fn double(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| !number.is_nan());
    number.ok_or_else(|| "Not a number of type DOUBLE".into())
}

fn within<T: PartialOrd + std::fmt::Display>(number: T, min: T, max: T) -> Result<String, String> {
    if number < min {
        Err(format!("Value must be at least {min}"))
    } else if number > max {
        Err(format!("Value must be no more than {max}"))
    } else {
        Ok(number.to_string())
    }
}

fn word(text: &str, words: &[&str], case: Case) -> Result<String, String> {
    words
        .iter()
        .find(|word| **word == text || (case == Case::Ignored && word.eq_ignore_ascii_case(text)))
        .map(|word| word.to_string())
        .ok_or_else(|| format!("String must be one of: {}", words.join(", ")))
}

fn is_replica(item: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    item.split_once(':')
        .is_some_and(|(partition, broker)| is_number(partition) && is_number(broker))
}
