---
# For Prometheus's rule_files. The first rule expects the scrape job to be named `bobbin`.
groups:
  - name: bobbin
    rules:
      - alert: BobbinNodeDown
        expr: up{job="bobbin"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          remedy: Read `journalctl -u bobbin` there. If the machine is gone for good, replace the node.

      - alert: BobbinNoController
        expr: bobbin_quorum_has_controller == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} hears no controller."
          remedy: Start a majority of the voters, and check the path to their controller ports.

      - alert: BobbinPartitionsOffline
        expr: max by (job) (bobbin_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
          remedy: "`bobbin cluster status` names them and their replicas. Start one of those nodes."

      - alert: BobbinTooFewInSync
        expr: sum by (job) (bobbin_under_min_in_sync_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all."
          remedy: Bring back the replicas that `bobbin cluster status` shows as out of sync.

      - alert: BobbinUnderReplicated
        expr: sum by (job) (bobbin_under_replicated_partitions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."
          remedy: Stop no other node. Check the disk and the network of the one that is behind.

      - alert: BobbinUncleanElection
        expr: max by (job) (increase(bobbin_unclean_elections_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A replica that may have lacked committed records was elected.
          remedy: The controller's log names the partition. Tell its users, and turn unclean elections off.

      - alert: BobbinDirectoryOffline
        expr: max by (instance) (bobbin_offline_directories) > 0
        labels: {severity: critical}
        annotations:
          summary: A data directory of {{ $labels.instance }} has failed.
          remedy: Read the node's and the kernel's log, replace the disk, and restart the node.

      - alert: BobbinDiskFull
        expr: max by (instance) (bobbin_full_directories) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses records for lack of space."
          remedy: Lower retention, delete topics, or add space. Writes then resume by themselves.

      - alert: BobbinDiskFilling
        expr: >-
          bobbin_disk_free_bytes / bobbin_disk_size_bytes < 0.25
          and predict_linear(bobbin_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} will be full within six hours."
          remedy: Lower retention.ms or retention.bytes of the largest topics, or add a node.

      - alert: BobbinDamage
        expr: sum by (instance) (increase(bobbin_damage_found_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found a damaged segment."
          remedy: Its log says whether a replica healed it. Check the disk; `bobbin log verify` finds the rest.

      - alert: BobbinSlowFlushes
        expr: >-
          histogram_quantile(0.99, sum by (instance, le)
          (rate(bobbin_request_stage_seconds_bucket{api="Produce", stage="flush"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Flushes on {{ $labels.instance }} take over 100 ms at p99.
          remedy: Run `bobbin doctor` there, and look for other writers of its disk. Else add disks or nodes.

      - alert: BobbinCoreBusy
        expr: rate(bobbin_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Core {{ $labels.core }} of {{ $labels.instance }} is hardly ever idle.
          remedy: "`bobbin top` shows the topics. Have producers batch more, or add partitions and cores."

      - alert: BobbinCoreStalls
        expr: rate(bobbin_stalls_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Core {{ $labels.core }} of {{ $labels.instance }} keeps stalling for over 10 ms.
          remedy: Keep other programs and interrupts off its CPU, and the machine from swapping.

      - alert: BobbinShortOfMemory
        expr: rate(bobbin_memory_wait_seconds_total[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests on core {{ $labels.core }} of {{ $labels.instance }} wait for memory.
          remedy: Raise memory.bytes, or give the greediest clients quotas.

      - alert: BobbinCertificateExpires
        expr: bobbin_tls_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.listener }} on {{ $labels.instance }} expires within three weeks.
          remedy: Run deploy.yml, or replace its files. No restart is needed.

      - alert: BobbinCertificateRefused
        expr: bobbin_tls_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the new stores of {{ $labels.listener }}."
          remedy: Its log has the cause. Mend the files before the node restarts, or it will not start.

      - alert: BobbinTransactionHangs
        expr: max by (instance) (bobbin_oldest_transaction_seconds) > 1200
        labels: {severity: warning}
        annotations:
          summary: A transaction on {{ $labels.instance }} has been open for over 20 minutes.
          remedy: Its markers cannot be written. Bring back the partition that the node's log names.

      - alert: BobbinGroupFallsBehind
        expr: bobbin_group_lag > 10000 and deriv(bobbin_group_lag[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps falling behind on {{ $labels.topic }}."
          remedy: "`bobbin groups describe` shows whether it has members. Start or add consumers."
