---
bobbin_random: {length: 32, chars: [ascii_letters, digits]}
bobbin_is_secure: "{{ bobbin_secure | bool }}"

bobbin_members: "{{ groups.bobbin | reject('eq', bobbin_leaving | default('')) | bobbin_members(hostvars) }}"
bobbin_cpus: "{{ bobbin_lscpu.stdout | bobbin_cpus(bobbin_cores, bobbin_max_cores, bobbin_numa_node) }}"

# What the filters derive a node's settings, ports and problems from. It holds secrets.
bobbin_node:
  id: "{{ bobbin_node_id }}"
  members: "{{ bobbin_members }}"
  rack: "{{ '' if bobbin_rack is none else bobbin_rack | trim }}"
  cpus: "{{ bobbin_cpus }}"
  data_dirs: "{{ bobbin_data_dirs }}"
  client_port: "{{ bobbin_client_port | int }}"
  controller_port: "{{ bobbin_controller_port | int }}"
  replication_port: "{{ bobbin_replication_port | int }}"
  port_stride: "{{ bobbin_port_stride | int }}"
  metrics_address: "{{ bobbin_metrics_address }}"
  metrics_port: "{{ bobbin_metrics_port | int }}"
  admin_password: "{{ bobbin_admin_password if bobbin_is_secure else none }}"
  node_password: "{{ bobbin_node_password if bobbin_is_secure else none }}"
  settings: "{{ bobbin_settings or {} }}"

bobbin_package_kind: "{{ bobbin_package | bobbin_package_kind }}"
bobbin_program: "{{ '/usr/bin' if bobbin_package_kind in ['.deb', '.rpm'] else '/usr/local/bin' }}/bobbin"
# With whichever program is installed now. The PATH of sudo may lack the first directory.
bobbin_cluster: [env, "PATH=/usr/local/bin:/usr/bin", bobbin, cluster, --command-config, /etc/bobbin/admin.properties]
# As the check found them. None, if this node could not tell.
bobbin_voters: "{{ bobbin_found.quorum.voters | default([]) }}"

bobbin_has_own_certificates: "{{ bobbin_is_secure and not bobbin_tls_certificate }}"
bobbin_key_file: "{{ bobbin_tls_key or bobbin_local_dir ~ '/tls/' ~ bobbin_address ~ '.key' }}"
bobbin_certificate_file: "{{ bobbin_tls_certificate or bobbin_local_dir ~ '/tls/' ~ bobbin_address ~ '.crt' }}"
bobbin_authority_file: "{{ bobbin_tls_authority or bobbin_local_dir ~ '/ca.pem' }}"

# A wait asks once a second.
bobbin_retries: "{{ bobbin_timeout | int }}"
