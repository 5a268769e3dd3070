//! Journal and segments.
