//! Executor, ring, buffers, files and sockets.
