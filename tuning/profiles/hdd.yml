---
# A server with spinning disks.
disk:
  scheduler:
    equal: mq-deadline
    reason: It sorts requests to save seeks, and bounds the wait of each.
  read_ahead_kb:
    equal: 4096
    reason: A seek takes as long as reading a megabyte. More would leave too much of a log's end without read-ahead.

measured:
  flush_p99_microseconds:
    at_most: 30000
    reason: A flush costs a turn or two of the platter, unless the controller has a protected cache.
  flushed_megabytes_per_second:
    at_least: 50
    reason: Small batches are written twice, so a node takes about half of this.
