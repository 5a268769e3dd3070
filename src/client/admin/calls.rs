//! What all admin calls share: whom to ask, how long to try, and how a refusal is worded.

use std::{fmt::Display, time::Duration};

use futures_util::{StreamExt, stream};
use kafka_protocol::{
    ResponseError::UnknownTopicOrPartition,
    protocol::{Request, StrBytes, VersionRange},
};

use crate::{
    client::{
        Error, MalformedReply, Refusal,
        net::{Cluster, Link, Target},
    },
    model::BrokerId,
};

/// Further questions of one call wait for one of these to be answered.
const MAX_CONCURRENT: usize = 64;

/// It lives on the client's thread.
pub(super) struct Calls {
    pub cluster: Cluster,
    pub limit: Duration,
}

impl Calls {
    /// As [`Cluster::persist`], but a topic that is unknown stays so. `attempt` names `action` in
    /// its refusals.
    pub async fn persist<T>(
        &self,
        action: &str,
        mut attempt: impl AsyncFnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let attempt = async || match attempt().await {
            Err(error) if error.code() == Some(UnknownTopicOrPartition) => Ok(Err(error)),
            outcome => outcome.map(Ok),
        };
        self.cluster.persist(action, self.limit, attempt).await?
    }

    /// Repeats `request` until `read` accepts the reply, or refuses it for good.
    pub async fn ask<R: Request, T>(
        &self,
        action: &str,
        whom: Whom<'_>,
        (request, versions): (&R, VersionRange),
        read: impl Fn(R::Response) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let attempt = async || {
            let link = self.link(whom).await?;
            let reply = link.call_in(request, versions).await?;
            read(reply).map_err(|fault| fault.of(action, &link))
        };
        self.persist(action, attempt).await
    }

    pub async fn link(&self, whom: Whom<'_>) -> Result<Link, Error> {
        let brokers = async || self.cluster.refresh(Some(&[]), false).await;
        let target = match whom {
            Whom::Any => Target::Any,
            Whom::Coordinator(group) => Target::Group(group),
            Whom::Controller => self.if_listed(BrokerId(brokers().await?.controller_id.0)),
            Whom::Broker(broker) => {
                brokers().await?;
                self.if_listed(broker)
            }
        };
        self.cluster.link(target).await
    }

    fn if_listed(&self, broker: BrokerId) -> Target<'static> {
        let address = self.cluster.metadata().address(broker).cloned();
        address.map_or(Target::Any, |_| Target::Broker(broker))
    }

    /// For a request's own field: how long the broker may work on it.
    pub fn timeout_ms(&self) -> i32 {
        let limit = self.limit.min(self.cluster.settings().request_timeout);
        limit.as_millis().try_into().unwrap_or(i32::MAX)
    }
}

/// A broker that the cluster does not list is replaced by any, which can say why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whom<'a> {
    Any,
    /// Brokers with ZooKeeper do not pass changes on to it.
    Controller,
    Broker(BrokerId),
    Coordinator(&'a str),
}

/// What is wrong with a reply.
pub(super) enum Fault {
    Refused(Refusal),
    Mismatched,
}

impl Fault {
    pub fn of(self, action: &str, link: &Link) -> Error {
        match self {
            Self::Refused(refusal) => refusal.of(action),
            Self::Mismatched => link.blame(MalformedReply::Mismatched),
        }
    }
}

pub(super) fn check(code: i16, message: &Option<StrBytes>) -> Result<(), Fault> {
    Refusal::check(code, message.as_deref()).map_err(Fault::Refused)
}

/// The answer to a request about one thing.
pub(super) fn only<T>(answers: Vec<T>) -> Result<T, Fault> {
    let [answer] = answers.try_into().map_err(|_| Fault::Mismatched)?;
    Ok(answer)
}

/// The request, at version `min` or later.
pub(super) fn since<R: Request>(min: i16, request: &R) -> (&R, VersionRange) {
    (request, VersionRange { min, ..R::VERSIONS })
}

/// Text as one of the protocol's kinds of name.
pub(super) fn wire<N: From<StrBytes>>(text: &str) -> N {
    StrBytes::from_string(text.to_owned()).into()
}

/// The results, in the order of the questions.
pub(super) async fn gather<F: Future>(questions: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    stream::iter(questions)
        .buffered(MAX_CONCURRENT)
        .collect()
        .await
}

/// Text that names none of a type's values.
#[derive(Debug, thiserror::Error)]
#[error("expected one of {0}")]
pub struct UnknownName(String);

/// Takes any letter case, with or without the dashes or underscores between words.
pub(super) fn parse<T: Copy + Display>(all: &[T], text: &str) -> Result<T, UnknownName> {
    let bare = |name: &str| name.trim().replace(['-', '_'], "").to_lowercase();
    let names = || all.iter().map(T::to_string);
    let found = names().position(|name| bare(&name) == bare(text));
    (found.map(|place| all[place])).ok_or_else(|| UnknownName(Vec::from_iter(names()).join(", ")))
}

/// Defines an enum whose values have Kafka's codes, and names in text and in JSON.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $value:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ::serde::Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$each])* #[serde(rename = $text)] $value = $code,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$value),*];

            fn from_code(code: i8) -> Result<Self, $crate::client::admin::calls::Fault> {
                let known = Self::ALL.iter().copied().find(|&value| value as i8 == code);
                known.ok_or($crate::client::admin::calls::Fault::Mismatched)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$value => $text),* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::client::admin::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::client::admin::calls::parse(Self::ALL, text)
            }
        }
    };
}

pub(super) use coded;
