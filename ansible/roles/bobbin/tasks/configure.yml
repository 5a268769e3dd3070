---
# A running node reads these two again by itself.
- name: Write the key and the certificates
  ansible.builtin.copy:
    content: "{{ query('ansible.builtin.file', *item.value) | join('\n') }}\n"
    dest: /etc/bobbin/{{ item.key }}
    group: bobbin
    mode: "0640"
  loop: >-
    {{ {'ca.pem': [bobbin_authority_file], 'node.pem': [bobbin_key_file, bobbin_certificate_file]} | dict2items }}
  when: bobbin_is_secure
  diff: false

- name: Write the node's settings, if the node would accept them
  ansible.builtin.copy:
    content: "{{ bobbin_node | bobbin_server_properties }}"
    dest: /etc/bobbin/server.properties
    group: bobbin
    mode: "0640"
    validate: "{{ bobbin_program }} serve --check --config %s"
  register: bobbin_configured
  diff: false

- name: Write the administrator's client settings
  ansible.builtin.copy:
    content: "{{ bobbin_node | bobbin_admin_properties('/etc/bobbin/ca.pem') }}"
    dest: /etc/bobbin/admin.properties
    mode: "0600"
  diff: false

- name: Write the service
  ansible.builtin.copy:
    src: bobbin.service
    dest: /etc/systemd/system/bobbin.service
    mode: "0644"
  register: bobbin_unit

- name: Fit the service to this node
  ansible.builtin.template:
    src: node.conf.j2
    dest: /etc/systemd/system/bobbin.service.d/node.conf
    mode: "0644"
  register: bobbin_unit_settings

- name: Have the service start at boot
  ansible.builtin.systemd_service:
    name: bobbin
    enabled: true
    daemon_reload: true
  when: not (ansible_check_mode and bobbin_unit is changed)
