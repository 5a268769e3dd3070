---
# A server with SATA or SAS SSDs.
disk:
  scheduler:
    equal: mq-deadline
    reason: The drive has one short queue, and the deadlines keep a backlog's reads from starving writes.

measured:
  flush_p99_microseconds:
    at_most: 3000
    reason: Every acknowledgement waits for a flush. Drives without power-loss protection take far longer.
  flushed_megabytes_per_second:
    at_least: 200
    reason: Small batches are written twice, so a node takes about half of this.
