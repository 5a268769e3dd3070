//! The value of `sasl.jaas.config`: `MODULE FLAG key="value" ...;`.
//!
//! In a line with a mistake, any word may be a part of a password. So errors give positions, and
//! never text.

use std::collections::BTreeMap;
use std::iter::{Enumerate, Peekable};
use std::str::Chars;

use super::Mechanism;
use crate::security::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// What word processors make of quotes.
const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

/// Positions count characters from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JaasError {
    #[error("it must begin with the login module {0}")]
    Module(&'static str),
    #[error("the login module must be followed by a flag, such as required")]
    Flag,
    #[error("expected name=\"value\" at character {0}")]
    Option(usize),
    #[error("the quote at character {0} is not closed")]
    OpenQuote(usize),
    #[error("the quote at character {0} is a typographic one; use \"")]
    CurlyQuote(usize),
    #[error("the comment at character {0} is not closed")]
    OpenComment(usize),
    #[error("it must end with a semicolon")]
    NoSemicolon,
    #[error("it goes on after the semicolon, at character {0}; there is one login module")]
    Surplus(usize),
    #[error("variables and config providers, as in ${{...}}, are not expanded")]
    Variable,
}

/// The options of a login module.
#[derive(Clone, Debug, Default)]
pub struct Options(Secret<BTreeMap<String, String>>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.expose().get(name).map(String::as_str)
    }

    /// The values of those whose name has this prefix, each with the rest of its name.
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let options = self.0.expose().iter();
        options.filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, &**value)))
    }
}

pub fn parse(text: &str, mechanism: Mechanism) -> Result<Options, JaasError> {
    use Token::{Equals, Semicolon, Text};
    let mut input = Tokens(text.chars().enumerate().peekable());
    // Java's clients take either module for any mechanism with a password.
    let fits = |module: &str| {
        let is_bearer = |other| other == Mechanism::OAuthBearer;
        (Mechanism::ALL.into_iter())
            .any(|other| is_bearer(other) == is_bearer(mechanism) && other.login_module() == module)
    };
    if !matches!(input.next()?, Some((_, Text(module))) if fits(&module)) {
        return Err(JaasError::Module(mechanism.login_module()));
    }
    if !matches!(input.next()?, Some((_, Text(flag))) if FLAGS.contains(&&*flag.to_lowercase())) {
        return Err(JaasError::Flag);
    }
    let mut options = BTreeMap::new();
    loop {
        let (at, name) = match input.next()?.ok_or(JaasError::NoSemicolon)? {
            (_, Semicolon) => break,
            (at, Equals) => return Err(JaasError::Option(at)),
            (at, Text(name)) => (at, name),
        };
        let (Some((_, Equals)), Some((_, Text(value)))) = (input.next()?, input.next()?) else {
            return Err(JaasError::Option(at));
        };
        // Taken letter for letter, it would be a password that anybody can guess.
        if value.starts_with("${") && value.ends_with('}') {
            return Err(JaasError::Variable);
        }
        options.insert(name, value);
    }
    match input.next()? {
        None => Ok(Options(Secret::new(options))),
        Some((at, _)) => Err(JaasError::Surplus(at)),
    }
}

enum Token {
    Text(String),
    Equals,
    Semicolon,
}

struct Tokens<'a>(Peekable<Enumerate<Chars<'a>>>);

impl Tokens<'_> {
    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.0.next_if(|&(_, c)| wanted(c)).map(|(_, c)| c)
    }

    fn next(&mut self) -> Result<Option<(usize, Token)>, JaasError> {
        while let Some((index, first)) = self.0.next() {
            let at = index + 1;
            let token = match first {
                _ if first.is_whitespace() => continue,
                '/' if self.take_if(|c| c == '/').is_some() => {
                    while self.take_if(|c| c != '\n').is_some() {}
                    continue;
                }
                '/' if self.take_if(|c| c == '*').is_some() => {
                    self.skip_comment().ok_or(JaasError::OpenComment(at))?;
                    continue;
                }
                '=' => Token::Equals,
                ';' => Token::Semicolon,
                '"' | '\'' => Token::Text(self.quoted(first).ok_or(JaasError::OpenQuote(at))?),
                _ if CURLY_QUOTES.contains(&first) => return Err(JaasError::CurlyQuote(at)),
                _ => {
                    let is_in_word = |c: char| !c.is_whitespace() && !"=;\"'".contains(c);
                    let rest = std::iter::from_fn(|| self.take_if(is_in_word));
                    Token::Text(std::iter::once(first).chain(rest).collect())
                }
            };
            return Ok(Some((at, token)));
        }
        Ok(None)
    }

    fn skip_comment(&mut self) -> Option<()> {
        while self.0.next()?.1 != '*' || self.take_if(|c| c == '/').is_none() {}
        Some(())
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.0.next()?.1 {
                '\\' => text.push(self.escaped()?),
                c if c == quote => return Some(text),
                c => text.push(c),
            }
        }
    }

    /// As Java's `StreamTokenizer` reads it, so that a password means the same to both.
    fn escaped(&mut self) -> Option<char> {
        Some(match self.0.next()?.1 {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let more = std::iter::from_fn(|| self.take_if(|c| c.is_digit(8)));
                let digits = more.take(if first <= '3' { 2 } else { 1 });
                let value = |digit: char| digit as u8 - b'0';
                char::from(digits.fold(value(first), |code, digit| code * 8 + value(digit)))
            }
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(rest: &str) -> Result<Options, JaasError> {
        let module = Mechanism::Plain.login_module();
        parse(&format!("{module} {rest}"), Mechanism::Plain)
    }

    #[test]
    fn options_are_read_as_java_reads_them() {
        let line = "REQUIRED /* a; b */ username = admin // c\r\n password='a \"b\";\\\\\\101\\q'\n\
                    user_a@b.c=\"1\" \"user_d e\"=2 ; ";
        let options = plain(line).unwrap();
        assert_eq!(options.get("username"), Some("admin"));
        assert_eq!(options.get("password"), Some("a \"b\";\\Aq"));
        let users = Vec::from_iter(options.with_prefix("user_"));
        assert_eq!(users, [("a@b.c", "1"), ("d e", "2")]);
        assert!(!format!("{options:?}").contains("admin"));
    }

    #[test]
    fn a_mistake_is_named_without_any_of_the_text() {
        for (rest, cause) in [
            ("password=\"hunter2\";", "followed by a flag"),
            ("required password=\"hunter2\"", "end with a semicolon"),
            ("required password=\"hunter2;", "character 75 is not closed"),
            ("required password=my hunter2;", "at character 78"),
            ("required password=“hunter2”;", "typographic"),
            ("required password=;", "name=\"value\""),
            ("required /* hunter2;", "comment"),
            ("required; hunter2", "after the semicolon"),
            ("required password=\"${env:hunter2}\";", "not expanded"),
        ] {
            let message = plain(rest).unwrap_err().to_string();
            assert!(message.contains(cause), "{rest}: {message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
        let foreign = parse("com.example.Ldap required;", Mechanism::Plain);
        assert!(matches!(foreign, Err(JaasError::Module(_))));
    }
}
