---
# A virtual machine, with local or network volumes.
disk:
  scheduler:
    equal: none
    reason: The host orders the requests again, and only it knows the disks.

# The host sets the clock speed.
cpu:
  scaling_governor: null

# Providers size a card's queues to the machine, and may limit the packets of each.
network:
  queues: null

measured:
  flush_p99_microseconds:
    at_most: 5000
    reason: Every acknowledgement waits for a flush, which on a network volume is a round trip.
  flushed_megabytes_per_second:
    at_least: 120
    reason: Small batches are written twice, and a volume's throughput is often bought apart from its size.
