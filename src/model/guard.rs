//! The rules that keep a cluster from losing data, by name. Each always holds, except that the
//! simulator removes them one by one to show that its scenarios would notice.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// A leader that comes back gets a new epoch.
    NewEpochAtRestart,
    /// A follower reports only what is flushed.
    DurableReports,
    /// The high watermark stands still below `min.insync.replicas`.
    StillWatermark,
    /// A follower's log is compared with the leader's before each stream.
    DivergenceCheck,
    /// That check sees an epoch that the leader's log lacks.
    MissingEpochs,
    /// A log is cut where the epochs part, and not at its high watermark.
    CutByEpoch,
    /// A follower with another epoch than the leader's is turned away.
    FencedFetchers,
    /// A leader that may be deposed acknowledges nothing by itself.
    Lease,
    /// A proposal for the in-sync set does not admit a node that has restarted since.
    Incarnations,
    /// A replica that may have lost writes waits for the eligible ones.
    EligibleFirst,
    /// A cluster forms only when every founder has answered.
    AllFounders,
    /// An empty disk is a new member of the quorum.
    FreshRaftId,
    /// A replica is known to be lost when its directory is.
    DirectoryIds,
    /// A log that is missing is not taken for an empty one.
    MissingLogs,
    /// A peer is of this cluster.
    ClusterCheck,
    /// A peer has logged in as a node, and not as just any user.
    PeerCheck,
    /// A member of the quorum answers only the calls that are meant for it.
    MemberCheck,
    /// Clients cannot take the memory that replication needs.
    OwnMemory,
    /// A tombstone or a marker stays until every replica has compacted past it.
    TombstonesWait,
    /// A replica that starts over learns who wrote the batches that it will never copy.
    HandedProducers,
    /// A commit that has failed is not counted.
    FinalFailure,
    /// Under KIP-890, the end of a transaction raises its producer's epoch.
    EpochPerTransaction,
    /// Under the older protocol, a partition that the transaction lacks takes no write of it.
    VerifiedWrites,
    /// A write is refused if its transaction's marker came while the coordinator was asked.
    OvertakenWrites,
    /// No marker is sent before its decision is committed.
    DecisionFirst,
    /// A new coordinator sends the markers of the transactions that are decided.
    MarkersResume,
}

#[cfg(test)]
thread_local! {
    static REMOVED: std::cell::Cell<&'static [Guard]> = const { std::cell::Cell::new(&[]) };
}

impl Guard {
    #[inline(always)]
    pub fn holds(self) -> bool {
        #[cfg(test)]
        if REMOVED.get().contains(&self) {
            return false;
        }
        true
    }

    /// For this thread.
    #[cfg(test)]
    pub fn remove(guards: &'static [Self]) {
        REMOVED.set(guards);
    }
}
