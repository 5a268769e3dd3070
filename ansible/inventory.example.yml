---
bobbin:
  hosts:
    node1.example.com: {bobbin_node_id: 1, bobbin_rack: a}
    node2.example.com: {bobbin_node_id: 2, bobbin_rack: b}
    node3.example.com: {bobbin_node_id: 3, bobbin_rack: c}
  vars:
    # From packaging/build: a .deb, an .rpm, a tarball, or the binary itself.
    bobbin_package: /srv/bobbin_0.1.0-1_amd64.deb
    bobbin_tuning_profile: nvme
    # Formatted only if it is blank.
    bobbin_tuning_disks:
      - {device: /dev/nvme1n1, mount: /srv/bobbin1}
    # The metrics have no login, and name topics and groups. Without this they are on loopback.
    bobbin_metrics_address: 0.0.0.0
