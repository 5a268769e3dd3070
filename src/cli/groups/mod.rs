//! `bobbin groups`. The doc comments of the arguments are its help.

mod describe;
mod reset;

use anyhow::ensure;
use clap::Subcommand;

use super::consent::Consent;
use super::output::{Format, Plain, counted, list, say, table};
use crate::client::admin::{Admin, Group, GroupListing};

#[derive(Subcommand)]
pub enum Groups {
    /// List the groups
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show members, committed offsets and lag
    Describe {
        /// The groups [default: every group]
        #[arg(value_name = "GROUP")]
        names: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Move the offsets of a group that has no members. Shows the plan, and asks first
    #[command(alias = "reset")]
    ResetOffsets(reset::Reset),
    /// Delete groups that have no members, with their offsets. Asks first
    Delete {
        /// Whole names, never patterns
        #[arg(value_name = "GROUP", required = true)]
        names: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Groups {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        match self {
            Self::List { format } => format.show("groups", &admin.list_groups().wait()?, |all| {
                let row = |group: &GroupListing| {
                    [
                        group.name.clone(),
                        group.state.clone(),
                        group.protocol.clone(),
                        group.coordinator.to_string(),
                    ]
                };
                let head = ["group", "state", "protocol", "coordinator"];
                table(head, all.iter().map(row))
            }),
            Self::Describe { names, format } => describe::run(admin, names, format),
            Self::ResetOffsets(reset) => reset.run(admin),
            Self::Delete { names, consent } => delete(admin, names, &consent),
        }
    }
}

/// Every group is checked before any is deleted.
fn delete(admin: &Admin, mut names: Vec<String>, consent: &Consent) -> anyhow::Result<()> {
    names.sort();
    names.dedup();
    for group in admin.describe_groups(&names).wait()? {
        check_empty(&group?)?;
    }
    let shown = list(names.iter().map(|name| Plain(name)));
    consent.obtain(&format!("delete {shown} with all committed offsets"))?;
    names.iter().try_for_each(|name| {
        admin.delete_group(name).wait()?;
        say(format!("Deleted group {}.", Plain(name)))
    })
}

fn check_empty(group: &Group) -> anyhow::Result<()> {
    ensure!(
        group.members.is_empty(),
        "group {:?} has {}; stop its consumers first",
        group.name,
        counted(group.members.len(), "member")
    );
    Ok(())
}
