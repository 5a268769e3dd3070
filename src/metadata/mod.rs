//! Metadata records and the image they build.
