---
- name: Move every replica off the leaving node
  ansible.builtin.command:
    argv: "{{ bobbin_cluster + ['drain', hostvars[bobbin_leaving].bobbin_node_id | string] }}"
  changed_when: true
  run_once: true # noqa: run-once[task]
