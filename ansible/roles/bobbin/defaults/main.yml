---
# meta/argument_specs.yml describes each.
bobbin_address: "{{ ansible_host | default(inventory_hostname) }}"
bobbin_rack: ""

bobbin_cores: ""
bobbin_max_cores: 8
bobbin_numa_node: null
bobbin_data_dirs: >-
  {{ bobbin_tuning_disks | default([]) | map(attribute='mount') | product(['data']) | map('path_join')
     or ['/var/lib/bobbin'] }}
bobbin_open_files: 1048576

bobbin_client_port: 9092
bobbin_controller_port: 9093
bobbin_replication_port: 9094
bobbin_port_stride: 100
bobbin_metrics_address: 127.0.0.1
bobbin_metrics_port: 9644

bobbin_secure: true
bobbin_local_dir: "{{ inventory_dir }}/bobbin"
bobbin_admin_password: "{{ lookup('ansible.builtin.password', bobbin_local_dir ~ '/admin.password', **bobbin_random) }}"
bobbin_node_password: "{{ lookup('ansible.builtin.password', bobbin_local_dir ~ '/node.password', **bobbin_random) }}"
bobbin_tls_key: ""
bobbin_tls_certificate: ""
bobbin_tls_authority: ""

bobbin_settings: {}
bobbin_tune: true
bobbin_restart: false
bobbin_allow_downtime: false
bobbin_timeout: 1800
