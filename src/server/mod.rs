//! Start-up, connections and shutdown.
