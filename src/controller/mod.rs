//! Cluster decisions and the quorum.
