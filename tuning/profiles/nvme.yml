---
# A server with local NVMe drives.
disk:
  scheduler:
    equal: none
    reason: The drive has a queue for each CPU, and a scheduler adds a lock and a delay to every flush.

measured:
  flush_p99_microseconds:
    at_most: 1000
    reason: Every acknowledgement waits for a flush. Drives without power-loss protection take milliseconds.
  flushed_megabytes_per_second:
    at_least: 500
    reason: Small batches are written twice, so a node takes about half of this.
