//! Whether a producer takes records, who it is to the brokers, and where its transaction stands.
//! No I/O.

use std::sync::Arc;

use kafka_protocol::ResponseError;

use crate::{
    batch::{Identity, Outcome},
    client::Error,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The producer has no transactional id.
    Plain,
    Uninitialized,
    /// Between transactions.
    Ready,
    Open,
    /// Takes no more records, and may still go either way.
    Draining,
    /// The coordinator may have heard of this outcome, so no other is possible.
    Ending(Outcome),
}

/// What the sender needs to know. A transactional producer's changes only while it has no batches.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Term {
    pub identity: Option<Identity>,
    /// Under version 2 of the transaction protocol, brokers add partitions to the transaction
    /// themselves, and each transaction has an epoch of its own.
    pub is_v2: bool,
    /// Counts the transactions that have ended.
    pub transaction: u64,
}

#[derive(Debug)]
pub(super) struct Standing {
    pub phase: Phase,
    pub term: Term,
    /// Whether a broker may know of the transaction.
    pub is_started: bool,
    /// Whether the transaction left gaps in the sequences, so that the next needs a new epoch.
    pub has_gaps: bool,
    /// Why the transaction must be aborted, or why the producer can do nothing more.
    pub failure: Option<Error>,
    pub is_closed: bool,
}

impl Standing {
    pub fn new(is_transactional: bool) -> Self {
        Self {
            phase: match is_transactional {
                true => Phase::Uninitialized,
                false => Phase::Plain,
            },
            term: Term::default(),
            is_started: false,
            has_gaps: false,
            failure: None,
            is_closed: false,
        }
    }

    /// Whether a record may be sent.
    pub fn check_open(&self) -> Result<(), Error> {
        self.check_sound()?;
        match self.phase {
            Phase::Plain | Phase::Open => Ok(()),
            _ => Err(self.misuse()),
        }
    }

    pub fn check_sound(&self) -> Result<(), Error> {
        if self.is_closed {
            return Err(Error::Stopped);
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn step(&mut self, from: &[Phase], to: Phase) -> Result<(), Error> {
        if !from.contains(&self.phase) {
            return Err(self.misuse());
        }
        self.phase = to;
        Ok(())
    }

    /// The first step towards `outcome`, which may be repeated.
    pub fn stop_taking(&mut self, outcome: Outcome) -> Result<(), Error> {
        self.check_possible(outcome)?;
        if self.phase == Phase::Ending(outcome) {
            return Ok(());
        }
        self.step(&[Phase::Open, Phase::Draining], Phase::Draining)
    }

    /// Whether the transaction is on its way to an end, and that can be `outcome`.
    pub fn check_ending(&self, outcome: Outcome) -> Result<(), Error> {
        self.check_possible(outcome)?;
        match [Phase::Draining, Phase::Ending(outcome)].contains(&self.phase) {
            true => Ok(()),
            false => Err(self.misuse()),
        }
    }

    /// Calls that were made before the producer closed still run, so this does not look at that.
    pub fn check_possible(&self, outcome: Outcome) -> Result<(), Error> {
        match (&self.failure, outcome) {
            (None, _) | (Some(Error::MustAbort(_)), Outcome::Abort) => Ok(()),
            (Some(failure), _) => Err(failure.clone()),
        }
    }

    /// For a call that does not fit the phase.
    pub fn misuse(&self) -> Error {
        Error::Usage(match self.phase {
            Phase::Plain => "transactions need a transactional.id",
            Phase::Uninitialized => "init_transactions must succeed first",
            Phase::Ready => "no transaction is open",
            Phase::Open => "a transaction is open",
            Phase::Draining => "the transaction is ending",
            Phase::Ending(Outcome::Commit) => "commit_transaction must succeed first",
            Phase::Ending(Outcome::Abort) => "abort_transaction must succeed first",
        })
    }

    /// Notes that a part of the transaction failed, and returns what that means for the whole.
    pub fn fail(&mut self, cause: Error) -> Error {
        use ResponseError::*;
        let is_fatal = matches!(
            cause.code(),
            Some(
                ProducerFenced
                    | InvalidProducerIdMapping
                    | TransactionalIdAuthorizationFailed
                    | ClusterAuthorizationFailed
            )
        );
        self.has_gaps = true;
        if is_fatal {
            return self.end_for_good(cause);
        }
        let abortable = || Error::MustAbort(Arc::new(cause));
        self.failure.get_or_insert_with(abortable).clone()
    }

    pub fn end_for_good(&mut self, cause: Error) -> Error {
        self.failure.take_if(|it| !matches!(it, Error::Fatal(_)));
        let fatal = || Error::Fatal(Arc::new(cause));
        self.failure.get_or_insert_with(fatal).clone()
    }
}
