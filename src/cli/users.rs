//! `bobbin users`: SCRAM credentials. The doc comments of the arguments are its help.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Subcommand;
use encoding_rs::UTF_8;

use super::consent::Consent;
use super::output::{Format, Plain, list, say, table};
use crate::client::admin::{Admin, Credential, Scram};

/// A longer file is refused: it is something else.
const MAX_PASSWORD_BYTES: u64 = 4096;

#[derive(Subcommand)]
pub enum Users {
    /// List the users and their mechanisms
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Create a user, or change a password
    ///
    /// The password is asked for on a terminal, and otherwise read from standard input. It is
    /// never an argument, which other users of the machine could see.
    #[command(alias = "create")]
    Set {
        /// The name that the user logs in with, without "User:"
        name: String,
        /// Read the password from this file
        #[arg(long, value_name = "FILE")]
        password_file: Option<PathBuf>,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
        #[arg(long)]
        mechanism: Option<Scram>,
        /// Rounds of hashing, which a client repeats at each login
        #[arg(long, value_name = "N", default_value_t = 4096)]
        #[arg(value_parser = clap::value_parser!(u32).range(4096..=16_384))]
        iterations: u32,
    },
    /// Delete a user's credentials. Asks first
    Delete {
        /// The name that the user logs in with, without "User:"
        name: String,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
        #[arg(long)]
        mechanism: Option<Scram>,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Users {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        match self {
            Self::List { format } => format.show("users", &admin.list_users().wait()?, |all| {
                let row = |each: &Credential| {
                    [
                        each.user.clone(),
                        each.mechanism.to_string(),
                        each.iterations.to_string(),
                    ]
                };
                table(["user", "mechanism", "iterations"], all.iter().map(row))
            }),
            Self::Set {
                name,
                password_file,
                mechanism,
                iterations,
            } => {
                let password = password(&name, password_file.as_deref())?;
                let is_wanted = |each: &&Scram| mechanism.is_none_or(|wanted| wanted == **each);
                Scram::ALL
                    .iter()
                    .filter(is_wanted)
                    .try_for_each(|&mechanism| {
                        let user = name.clone();
                        let credential = Credential {
                            user,
                            mechanism,
                            iterations,
                        };
                        admin.set_password(credential, &password).wait()?;
                        say(format!("Set the {mechanism} password of {}.", Plain(&name)))
                    })
            }
            Self::Delete {
                name,
                mechanism,
                consent,
            } => {
                let held = admin.list_users().wait()?.into_iter();
                let held = held
                    .filter(|each| each.user == name)
                    .map(|each| each.mechanism);
                let doomed = held.filter(|&each| mechanism.is_none_or(|wanted| wanted == each));
                let doomed = Vec::from_iter(doomed);
                let kind = mechanism.map_or("SCRAM".into(), |wanted| wanted.to_string());
                ensure!(!doomed.is_empty(), "user {name:?} has no {kind} password");
                let (kinds, user) = (list(&doomed), Plain(&name));
                consent.obtain(&format!("delete the password of {user} ({kinds})"))?;
                doomed.into_iter().try_for_each(|mechanism| {
                    admin.delete_password(&name, mechanism).wait()?;
                    say(format!("Deleted the {mechanism} password of {user}."))
                })
            }
        }
    }
}

fn password(user: &str, file: Option<&Path>) -> anyhow::Result<String> {
    let password = match file {
        Some(path) => (File::open(path).map_err(Into::into).and_then(read))
            .with_context(|| format!("cannot take the password from {}", path.display()))?,
        None if io::stdin().is_terminal() => prompt(user)?,
        None => read(io::stdin()).context("cannot take the password from standard input")?,
    };
    ensure!(!password.is_empty(), "the password is empty");
    Ok(password)
}

fn prompt(user: &str) -> anyhow::Result<String> {
    let terminal = console::Term::stderr();
    ensure!(
        terminal.is_term(),
        "standard error is no terminal to ask on; use --password-file"
    );
    let ask = |question: &str| {
        (terminal.write_str(question))
            .and_then(|()| terminal.read_secure_line())
            .context("cannot ask for the password")
    };
    let password = ask(&format!("Password for {}: ", Plain(user)))?;
    ensure!(ask("Again: ")? == password, "the two passwords differ");
    Ok(password)
}

/// Takes the one line. Spaces around it are refused, since they may or may not be meant.
fn read(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_PASSWORD_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_PASSWORD_BYTES,
        "it has more than {MAX_PASSWORD_BYTES} bytes"
    );
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8 text");
    let line = text.trim_matches(['\r', '\n']);
    ensure!(!line.contains(['\r', '\n']), "it has more than one line");
    ensure!(
        !line.contains(char::is_control),
        "it has a control character"
    );
    ensure!(line == line.trim(), "it begins or ends with a space");
    Ok(line.into())
}
