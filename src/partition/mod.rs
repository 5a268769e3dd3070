//! Partition leadership.
