---
# What every machine gets. A hardware profile replaces single entries, or drops one with `null`.
# A value is `equal`, `at_least` or `at_most`; the last two leave a machine alone that goes further.

# Below /proc/sys.
sysctl:
  net.core.somaxconn:
    at_least: 32768
    reason: After a failover all clients connect at once, and this caps the queue of each port.
  net.ipv4.tcp_max_syn_backlog:
    at_least: 16384
    reason: Such a burst also fills the queue of half-open connections, and a dropped one waits a second.
  net.core.netdev_max_backlog:
    at_least: 16384
    reason: Packets that are steered to a busy CPU are dropped beyond this many.
  net.core.rmem_max:
    at_least: 16777216
    reason: It caps the receive buffer that a client or a tool on this machine may ask for.
  net.core.wmem_max:
    at_least: 16777216
    reason: It caps the send buffer that a client or a tool on this machine may ask for.
  net.ipv4.tcp_rmem:
    at_least: 4096 131072 16777216
    reason: Bobbin lets the kernel size its sockets, and 25 Gbit/s over 2 ms needs a window above 6 MB.
  net.ipv4.tcp_wmem:
    at_least: 4096 16384 16777216
    reason: The same for fetches and replication. Small sockets stay small, since only the last number rises.
  net.ipv4.tcp_slow_start_after_idle:
    equal: 0
    reason: Connections live long and come in bursts, each of which would start slowly again.
  vm.swappiness:
    at_most: 1
    reason: A core that waits for a swapped page holds up all its partitions.
  vm.dirty_background_ratio:
    at_most: 1
    reason: Bobbin writes records past the page cache. What others leave there should go early, in small bursts.
  vm.dirty_ratio:
    at_most: 10
    reason: Kafka's 80 makes room for unflushed records. Here it would only queue gigabytes before a flush.
  vm.zone_reclaim_mode:
    equal: 0
    reason: A page from another NUMA node costs less than evicting cached segments on this one.
  kernel.numa_balancing:
    equal: 0
    reason: A pinned core's memory is local from its first touch, so the scans only add page faults.

# Below /sys/block/DEVICE/queue, for the devices under the data directories.
disk:
  read_ahead_kb:
    at_most: 4096
    reason: Within six times this of a log's end, Bobbin must do without read-ahead, which costs CPU time.

# Below /sys/devices/system/cpu/cpuN/cpufreq, for the CPUs in `cores`.
cpu:
  scaling_governor:
    equal: performance
    reason: A core that waits for flushes looks idle, and would meet the next burst at a low clock.

# Below /sys/kernel/mm/transparent_hugepage.
huge_pages:
  enabled:
    equal: madvise
    reason: Bobbin asks for huge pages for its buffers, and no other memory should grow by them.
  defrag:
    equal: defer
    reason: Where no huge page is free, a core must take small ones and not wait for compaction.

# Of each network card that is up.
network:
  queues:
    equal: spare
    reason: More queues than CPUs to serve them mean more interrupts, with less work in each.
  interrupts:
    equal: spare
    reason: An interrupt on a core's CPU delays every request there. CPUs near the card come first.

filesystem:
  type:
    equal: xfs
    reason: Its allocation groups let the cores extend their segments side by side.
  options:
    equal: noatime,nodiratime,logbufs=8,logbsize=256k
    reason: Reads then write nothing, and the large log buffers batch the changes of a checkpoint.

limits:
  open_files:
    at_least: 100000
    reason: Each connection takes one, as does each segment that is being written or sent.
