//! `bobbin acls`. The doc comments of the arguments are its help.

use anyhow::ensure;
use clap::{ArgGroup, Args, Subcommand};

use super::consent::Consent;
use super::output::{Format, counted, print, say, table};
use crate::client::admin::{Acl, Admin, Operation, Pattern, Permission, ResourceType};

/// The one resource of its type.
const CLUSTER: &str = "kafka-cluster";

#[derive(Subcommand)]
pub enum Acls {
    /// List the ACLs. With a resource, those that apply to it, also by a prefix or by *
    List {
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        format: Format,
    },
    /// Allow or deny each operation to each principal, on each resource
    #[command(alias = "create")]
    #[command(mut_arg("principal", |arg| arg.required(true)))]
    #[command(mut_group("resource", |group| group.required(true)))]
    #[command(group = ArgGroup::new("deed").args(["operation", "producer", "consumer"]).required(true).multiple(true))]
    Add {
        #[command(flatten)]
        terms: Terms,
        /// What a producer needs: write and describe on the topics and transactional ids
        #[arg(long, requires = "topic", conflicts_with = "deny")]
        producer: bool,
        /// What a consumer needs: read and describe on the topics and groups
        #[arg(long, requires = "topic", conflicts_with = "deny")]
        consumer: bool,
    },
    /// Remove the ACLs that fit every option given. Shows them, and asks first
    #[command(alias = "remove")]
    #[command(group = ArgGroup::new("scope").args(["principal", "topic", "group", "transactional_id", "cluster"]).required(true).multiple(true))]
    Delete {
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("resource").multiple(true))]
pub struct Terms {
    /// Such as User:alice, or just alice; User:* is everybody. May be repeated
    #[arg(long, value_name = "NAME", value_parser = principal)]
    principal: Vec<String>,
    /// The client's IP address; may be repeated. To add, the default is *, for any
    #[arg(long, value_name = "ADDRESS")]
    host: Vec<String>,
    /// Such as read, write, describe or all, separated by commas
    #[arg(long, value_name = "OPERATIONS", value_delimiter = ',')]
    operation: Vec<Operation>,
    /// ACLs that allow. To add, this is the default
    #[arg(long, conflicts_with = "deny")]
    allow: bool,
    /// ACLs that deny, which win over those that allow
    #[arg(long)]
    deny: bool,
    /// A topic, or * for all; may be repeated
    #[arg(long, group = "resource", value_name = "NAME")]
    topic: Vec<String>,
    /// A group, or * for all; may be repeated
    #[arg(long, group = "resource", value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, or * for all; may be repeated
    #[arg(long, group = "resource", value_name = "ID")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long, group = "resource")]
    cluster: bool,
    /// The resources' names are prefixes
    #[arg(long, requires = "resource", conflicts_with = "cluster")]
    prefixed: bool,
}

impl Acls {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        match self {
            Self::List { terms, format } => {
                let mut acls = admin.list_acls().wait()?;
                acls.retain(|acl| match terms.prefixed {
                    true => terms.select(acl, |name| terms.is_pattern_of(acl, name)),
                    false => terms.select(acl, |name| acl.applies_to(name)),
                });
                format.show("acls", &acls[..], text)
            }
            Self::Add {
                terms,
                producer,
                consumer,
            } => {
                let acls = terms.combine(producer, consumer)?;
                admin.create_acls(acls.clone()).wait()?;
                print(text(&acls))?;
                say(format!("Added {}.", counted(acls.len(), "ACL")))
            }
            Self::Delete { terms, consent } => {
                let mut acls = admin.list_acls().wait()?;
                acls.retain(|acl| terms.select(acl, |name| terms.is_pattern_of(acl, name)));
                ensure!(!acls.is_empty(), "no ACL fits these options");
                print(text(&acls))?;
                consent.obtain(&format!("delete {}", counted(acls.len(), "ACL")))?;
                let deleted = admin.delete_acls(acls).wait()?;
                say(format!("Deleted {}.", counted(deleted, "ACL")))
            }
        }
    }
}

impl Terms {
    fn resources(&self) -> impl Iterator<Item = (ResourceType, &str)> {
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
        ];
        let named = (named.into_iter())
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.as_str())));
        named.chain(self.cluster.then_some((ResourceType::Cluster, CLUSTER)))
    }

    fn pattern(&self) -> Pattern {
        match self.prefixed {
            true => Pattern::Prefixed,
            false => Pattern::Literal,
        }
    }

    fn permission(&self) -> Option<Permission> {
        (self.deny.then_some(Permission::Deny)).or(self.allow.then_some(Permission::Allow))
    }

    fn is_pattern_of(&self, acl: &Acl, name: &str) -> bool {
        acl.pattern == self.pattern() && acl.name == name
    }

    /// An option that is left out fits every ACL.
    fn select(&self, acl: &Acl, fits_name: impl Fn(&str) -> bool) -> bool {
        fn fits<T: PartialEq>(wanted: &[T], value: &T) -> bool {
            wanted.is_empty() || wanted.contains(value)
        }
        let fits_resource = |(kind, name)| kind == acl.resource_type && fits_name(name);
        fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && fits(&self.operation, &acl.operation)
            && fits(self.permission().as_slice(), &acl.permission)
            && (self.resources().next().is_none() || self.resources().any(fits_resource))
    }

    fn combine(&self, producer: bool, consumer: bool) -> anyhow::Result<Vec<Acl>> {
        use ResourceType::{Group, Topic, TransactionalId};
        let any_host = ["*".to_owned()];
        let hosts = match &self.host[..] {
            [] => &any_host[..],
            hosts => hosts,
        };
        let mut acls = Vec::new();
        for (resource_type, name) in self.resources() {
            let mut operations = self.operation.clone();
            if producer && matches!(resource_type, Topic | TransactionalId) {
                operations.extend([Operation::Write, Operation::Describe]);
            }
            if consumer && matches!(resource_type, Topic | Group) {
                operations.extend([Operation::Read, Operation::Describe]);
            }
            ensure!(
                !operations.is_empty(),
                "no operation is named for the {resource_type} {name:?}; add --operation"
            );
            for principal in &self.principal {
                for host in hosts {
                    acls.extend(operations.iter().map(|&operation| Acl {
                        resource_type,
                        name: name.into(),
                        pattern: self.pattern(),
                        principal: principal.clone(),
                        host: host.clone(),
                        operation,
                        permission: self.permission().unwrap_or(Permission::Allow),
                    }));
                }
            }
        }
        acls.sort();
        acls.dedup();
        Ok(acls)
    }
}

fn text(acls: &[Acl]) -> String {
    let head = [
        "resource",
        "name",
        "pattern",
        "principal",
        "host",
        "operation",
        "permission",
    ];
    let row = |acl: &Acl| {
        [
            acl.resource_type.to_string(),
            acl.name.clone(),
            acl.pattern.to_string(),
            acl.principal.clone(),
            acl.host.clone(),
            acl.operation.to_string(),
            acl.permission.to_string(),
        ]
    };
    table(head, acls.iter().map(row))
}

/// Brokers compare the type's letter case too, so `user:alice` would silently match nobody.
fn principal(text: &str) -> Result<String, &'static str> {
    match text.split_once(':') {
        _ if text.is_empty() => Err("expected a name, such as User:alice"),
        Some((kind, name)) if kind.eq_ignore_ascii_case("user") => Ok(format!("User:{name}")),
        Some(_) => Ok(text.into()),
        None => Ok(format!("User:{text}")),
    }
}
