//! The cluster's ACLs, ordered so that those of one resource or one principal are found without
//! looking at the others, and without allocating.

use std::cmp::Ordering;
use std::sync::Arc;

use equivalent::{Comparable, Equivalent};
use imbl::OrdSet;

use crate::model::acl::{Acl, PatternType, ResourceType, WILDCARD};

/// What [`Acl::pattern`] gives.
pub type Pattern<'a> = (ResourceType, PatternType, &'a str);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls {
    by_resource: OrdSet<Arc<Acl>>,
    by_principal: OrdSet<(Arc<str>, Arc<Acl>)>,
}

/// A place in a set, given by how it compares with each member.
struct Place<F>(F);

impl<T, F: Fn(&T) -> Ordering> Equivalent<T> for Place<F> {
    fn equivalent(&self, member: &T) -> bool {
        self.0(member).is_eq()
    }
}

impl<T, F: Fn(&T) -> Ordering> Comparable<T> for Place<F> {
    fn compare(&self, member: &T) -> Ordering {
        self.0(member)
    }
}

/// The members with which `compare` gives `Equal`. They must be neighbours.
fn run<T: Ord>(
    set: &OrdSet<T>,
    compare: impl Fn(&T) -> Ordering + Copy,
) -> impl Iterator<Item = &T> {
    let before = Place(move |member: &T| compare(member).then(Ordering::Less));
    (set.range(before..)).take_while(move |member| compare(member).is_eq())
}

impl Acls {
    pub fn count(&self) -> usize {
        self.by_resource.len()
    }

    pub fn contains(&self, acl: &Arc<Acl>) -> bool {
        self.by_resource.contains(acl)
    }

    /// Those of one pattern are neighbours, here and in all that follows.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Acl>> {
        self.by_resource.iter()
    }

    pub fn of_pattern<'a>(&'a self, pattern: Pattern<'a>) -> impl Iterator<Item = &'a Arc<Acl>> {
        run(&self.by_resource, move |acl| pattern.cmp(&acl.pattern()))
    }

    pub fn of_principal<'a>(&'a self, principal: &'a str) -> impl Iterator<Item = &'a Arc<Acl>> {
        run(&self.by_principal, move |(other, _)| principal.cmp(other)).map(|(_, acl)| acl)
    }

    pub fn of_both<'a>(
        &'a self,
        pattern: Pattern<'a>,
        principal: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Acl>> {
        run(&self.by_resource, move |acl| {
            (pattern, principal).cmp(&(acl.pattern(), &*acl.principal))
        })
    }

    /// The patterns that have ACLs and take in this resource.
    pub fn covering<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = Pattern<'a>> {
        let literal = PatternType::Literal;
        let literals = [name, WILDCARD]
            .into_iter()
            .map(move |n| (kind, literal, n));
        let prefixes = self.prefixes(kind, name);
        (literals.filter(|&pattern| self.last_name_up_to(pattern) == Some(pattern.2)))
            .chain(prefixes.map(move |prefix| (kind, PatternType::Prefixed, prefix)))
    }

    /// Longest first. Each step skips all the patterns that part from `name` at the same place.
    fn prefixes<'a>(&'a self, kind: ResourceType, name: &'a str) -> impl Iterator<Item = &'a str> {
        let mut rest = name;
        std::iter::from_fn(move || {
            loop {
                let last = self.last_name_up_to((kind, PatternType::Prefixed, rest))?;
                let pairs = last.bytes().zip(rest.bytes());
                let shared = pairs.take_while(|(a, b)| a == b).count();
                if shared == last.len() {
                    rest = &rest[..rest.floor_char_boundary(shared - 1)];
                    return Some(last);
                }
                rest = &rest[..rest.floor_char_boundary(shared)];
            }
        })
    }

    fn last_name_up_to(&self, pattern: Pattern) -> Option<&str> {
        let after = Place(|acl: &Arc<Acl>| pattern.cmp(&acl.pattern()).then(Ordering::Greater));
        let (kind, pattern_type, name) = self.by_resource.get_prev(&after)?.pattern();
        ((kind, pattern_type) == (pattern.0, pattern.1)).then_some(name)
    }

    pub fn add(&mut self, acl: Arc<Acl>) {
        assert!(!acl.name.is_empty(), "an ACL names a resource");
        self.by_resource.insert(acl.clone());
        self.by_principal.insert((acl.principal.clone(), acl));
    }

    pub fn remove(&mut self, acl: Arc<Acl>) {
        self.by_resource.remove(&acl);
        self.by_principal.remove(&(acl.principal.clone(), acl));
    }
}
