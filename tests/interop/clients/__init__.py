"""One small program per client library, all with the contract that docs/testing.md describes."""
