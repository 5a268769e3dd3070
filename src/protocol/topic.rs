//! How Produce and Fetch name a topic: by name up to version 12, and by id from version 13.

use uuid::Uuid;

use super::writer::Writer;
use crate::model::TopicId;

pub(super) const FIRST_VERSION_WITH_IDS: i16 = 13;

/// A topic as a request names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(TopicId),
}

/// What a reply needs of a topic. A reply that outlives its request's frame uses a type that owns
/// the name. Only the method that suits the reply's version is called.
pub trait TopicKey {
    fn name(&self) -> &str;
    fn id(&self) -> TopicId;
}

impl TopicKey for TopicRef<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Id(_) => "",
        }
    }

    fn id(&self) -> TopicId {
        match self {
            Self::Name(_) => TopicId(Uuid::nil()),
            Self::Id(id) => *id,
        }
    }
}

/// Writes a reply's array of topics, in which neighbouring `partitions` of one topic share an entry.
#[inline]
pub(super) fn write_topics<P, T: TopicKey>(
    writer: &mut Writer<'_>,
    version: i16,
    partitions: &[P],
    topic_of: impl Fn(&P) -> &T,
    mut write_partition: impl FnMut(&mut Writer<'_>, &P),
) {
    let by_id = version >= FIRST_VERSION_WITH_IDS;
    let same_topic = |a: &P, b: &P| {
        if by_id {
            topic_of(a).id() == topic_of(b).id()
        } else {
            topic_of(a).name() == topic_of(b).name()
        }
    };
    writer.length(Some(partitions.chunk_by(same_topic).count()));
    for run in partitions.chunk_by(same_topic) {
        let topic = topic_of(&run[0]);
        if by_id {
            writer.buffer().extend_from_slice(topic.id().0.as_bytes());
        } else {
            writer.string(Some(topic.name()));
        }
        writer.length(Some(run.len()));
        for partition in run {
            write_partition(writer, partition);
        }
        writer.tagged_fields(0);
    }
}

/// A [`TopicRef`] that outlives its request's frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnedTopic {
    Name(std::rc::Rc<str>),
    Id(TopicId),
}

impl OwnedTopic {
    pub fn as_ref(&self) -> TopicRef<'_> {
        match self {
            Self::Name(name) => TopicRef::Name(name),
            Self::Id(id) => TopicRef::Id(*id),
        }
    }
}

impl From<TopicRef<'_>> for OwnedTopic {
    fn from(topic: TopicRef<'_>) -> Self {
        match topic {
            TopicRef::Name(name) => Self::Name(name.into()),
            TopicRef::Id(id) => Self::Id(id),
        }
    }
}

impl TopicKey for OwnedTopic {
    fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Id(_) => "",
        }
    }

    fn id(&self) -> TopicId {
        self.as_ref().id()
    }
}
