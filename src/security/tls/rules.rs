//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex::{Captures, Regex};

use super::TlsError;

pub(super) const RULES: &str = "ssl.principal.mapping.rules";

#[derive(Debug)]
pub struct Rules(Vec<Rule>);

#[derive(Debug)]
enum Rule {
    Default,
    Replace {
        /// A rule applies only if it matches the whole subject.
        whole: Regex,
        pattern: Regex,
        replacement: Vec<Part>,
        case: Option<char>,
    },
}

#[derive(Debug)]
enum Part {
    Literal(char),
    Group(usize),
}

impl Rules {
    /// Kafka passes over a rule that it cannot read. Here that is an error.
    pub fn parse(text: &str) -> Result<Self, TlsError> {
        let (mut rules, mut rest) = (Vec::new(), text);
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(rules));
            }
            let refuse = |why| TlsError::new(RULES, format!("rule {}: {why}", rules.len() + 1));
            let (rule, after) = Rule::parse(rest).map_err(refuse)?;
            rules.push(rule);
            rest = after;
        }
    }

    /// What the first rule that applies makes of the subject.
    pub fn name(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| rule.apply(subject))
    }
}

impl Rule {
    /// Also returns what follows the rule.
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let syntax = || "expected DEFAULT, or RULE:pattern/replacement/ and then L, U or nothing";
        let (pattern, rest) = match text.strip_prefix("RULE:") {
            Some(rest) => up_to_slash(rest).ok_or_else(syntax)?,
            None => {
                let (word, rest) = text.split_once(',').unwrap_or((text, ""));
                let is_default = word.trim() == "DEFAULT";
                return Ok(is_default
                    .then_some((Self::Default, rest))
                    .ok_or_else(syntax)?);
            }
        };
        let (replacement, rest) = up_to_slash(rest).ok_or_else(syntax)?;
        let (flag, rest) = rest.split_once(',').unwrap_or((rest, ""));
        if !matches!(flag.trim(), "" | "L" | "U") {
            return Err(syntax().into());
        }
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default();
                format!("its pattern cannot be used ({cause})")
            })
        };
        let (pattern, whole) = (compile(pattern)?, compile(&format!("^(?:{pattern})$"))?);
        let rule = Self::Replace {
            replacement: parts(replacement, &pattern)?,
            case: flag.trim().chars().next(),
            whole,
            pattern,
        };
        Ok((rule, rest))
    }

    fn apply(&self, subject: &str) -> Option<String> {
        let Self::Replace {
            whole,
            pattern,
            replacement,
            case,
        } = self
        else {
            return Some(subject.into());
        };
        if !whole.is_match(subject) {
            return None;
        }
        let expand = |found: &Captures| {
            let mut out = String::new();
            for part in replacement {
                match *part {
                    Part::Literal(c) => out.push(c),
                    Part::Group(group) => out.extend(found.get(group).map(|text| text.as_str())),
                }
            }
            out
        };
        let mut name = pattern.replace_all(subject, expand).into_owned();
        // Java also replaces an empty match right after another, as `(.*)` has at the end.
        let last = pattern.find_iter(subject).last();
        if last.is_some_and(|last| !last.is_empty() && last.end() == subject.len()) {
            name.extend(
                pattern
                    .captures_at(subject, subject.len())
                    .map(|c| expand(&c)),
            );
        }
        Some(match case {
            Some('L') => name.to_lowercase(),
            Some(_) => name.to_uppercase(),
            None => name,
        })
    }
}

/// Splits at the first slash that no backslash escapes.
fn up_to_slash(text: &str) -> Option<(&str, &str)> {
    let mut chars = text.char_indices();
    loop {
        match chars.next()? {
            (at, '/') => return Some((&text[..at], &text[at + 1..])),
            (_, '\\') => drop(chars.next()),
            _ => {}
        }
    }
}

/// Java's syntax: a number takes as many digits as name a group. As in Kafka, one that names
/// none stays as it is.
fn parts(replacement: &str, pattern: &Regex) -> Result<Vec<Part>, String> {
    let (mut parts, mut chars) = (Vec::new(), replacement.chars().peekable());
    while let Some(c) = chars.next() {
        parts.push(match c {
            '\\' => Part::Literal(chars.next().unwrap_or(c)),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|&c| c != '}').collect();
                let group = pattern.capture_names().position(|n| n == Some(&name));
                Part::Group(group.ok_or_else(|| format!("its pattern has no group {name:?}"))?)
            }
            '$' => {
                let mut group = None;
                while let Some(digit) = chars.peek().and_then(|c| c.to_digit(10))
                    && let longer = group.unwrap_or(0) * 10 + digit as usize
                    && longer < pattern.captures_len()
                {
                    group = Some(longer);
                    chars.next();
                }
                group.map_or(Part::Literal(c), Part::Group)
            }
            _ => Part::Literal(c),
        });
    }
    Ok(parts)
}
