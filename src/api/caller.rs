//! Who is at the other end of one connection, and the decisions that its Produce and Fetch
//! requests need again and again.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use super::Context;
use super::access::{Access, Denied};
use super::fetch::Fetched;
use crate::group::{Client, MAX_NAME_BYTES, Name};
use crate::metadata::Acls;
use crate::model::{HashMap, TopicId};
use crate::protocol::{RequestHeader, TopicRef};
use crate::security::Identity;
use crate::security::acl::{Operation, Resource, Rights};
use crate::shard::{LocalTopic, NotServed};

/// The rights on further topics are looked up for each request.
const MAX_REMEMBERED_TOPICS: usize = 1024;
/// Likewise those on a longer transactional id.
const MAX_REMEMBERED_ID_BYTES: usize = 512;

pub struct Caller {
    identity: Identity,
    /// The address as groups show it.
    host: Name,
    remembered: RefCell<Remembered>,
    /// Its last Fetch, until the connection takes it.
    pub fetched: Cell<Fetched>,
}

#[derive(Default)]
struct Remembered {
    /// Those that the rest follows from. Changed ACLs are at another address while this is held.
    acls: Weak<Acls>,
    topics: HashMap<TopicId, Rights>,
    /// The last one that it was allowed to write with.
    transactional_id: Option<Box<str>>,
}

impl Caller {
    pub fn new(mut identity: Identity) -> Self {
        identity.host = identity.host.to_canonical();
        Self {
            host: format!("/{}", identity.host).into(),
            identity,
            remembered: RefCell::default(),
            fetched: Cell::default(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// As a group's member.
    pub(super) fn client(&self, header: &RequestHeader) -> Client {
        let mut id = String::from_utf8_lossy(header.client_id).into_owned();
        id.truncate(id.floor_char_boundary(MAX_NAME_BYTES));
        Client {
            id: id.into(),
            host: self.host.clone(),
            principal: None,
        }
    }

    /// The topic, if the caller may do this with it. One who may not cannot tell whether a name
    /// exists.
    #[inline]
    pub(super) fn topic(
        &self,
        context: &Context,
        operation: Operation,
        named: TopicRef,
    ) -> Result<Rc<LocalTopic>, NotServed> {
        let found = context.shard.topic(named);
        if context.shard.config.acl.is_none() {
            return found;
        }
        let name = match (&found, named) {
            (Ok(topic), _) if self.rights_on(context, topic).has(operation) => return found,
            (Ok(topic), _) => &*topic.name,
            (Err(_), TopicRef::Name(name)) => name,
            (Err(_), TopicRef::Id(_)) => return found,
        };
        let allowed = Access::new(context, self).require(operation, Resource::Topic(name));
        allowed.map_err(|_| NotServed::Denied).and(found)
    }

    pub(super) fn require_transactional_id(
        &self,
        context: &Context,
        id: &str,
    ) -> Result<(), Denied> {
        if context.shard.config.acl.is_none() {
            return Ok(());
        }
        let mut remembered = self.remembered(context);
        if remembered.transactional_id.as_deref() != Some(id) {
            Access::new(context, self).require(Operation::Write, Resource::TransactionalId(id))?;
            remembered.transactional_id = (id.len() <= MAX_REMEMBERED_ID_BYTES).then(|| id.into());
        }
        Ok(())
    }

    fn rights_on(&self, context: &Context, topic: &LocalTopic) -> Rights {
        let topics = &mut self.remembered(context).topics;
        if let Some(&rights) = topics.get(&topic.id) {
            return rights;
        }
        let rights = Access::new(context, self).rights(Resource::Topic(&topic.name));
        if topics.len() < MAX_REMEMBERED_TOPICS {
            topics.insert(topic.id, rights);
        }
        rights
    }

    /// Empty once the ACLs have changed.
    fn remembered(&self, context: &Context) -> RefMut<'_, Remembered> {
        let (image, mut remembered) = (context.shard.image(), self.remembered.borrow_mut());
        if !std::ptr::eq(remembered.acls.as_ptr(), Arc::as_ptr(image.acls())) {
            *remembered = Remembered {
                acls: Arc::downgrade(image.acls()),
                ..Remembered::default()
            };
        }
        remembered
    }
}
