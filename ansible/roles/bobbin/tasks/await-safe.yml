---
- name: Wait until the cluster can do without the node
  ansible.builtin.command:
    argv: "{{ bobbin_cluster + ['status', '--node', bobbin_stopping_id | string] }}"
  register: bobbin_safety
  until: bobbin_safety.rc == 0
  retries: "{{ bobbin_retries }}"
  delay: 1
  changed_when: false
  when: not ansible_check_mode and not bobbin_allow_downtime | bool
