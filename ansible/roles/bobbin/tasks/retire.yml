---
# The cluster refuses while it takes the node for running.
- name: Take the leaving node's vote and its registration
  ansible.builtin.command:
    argv: "{{ bobbin_cluster + ['remove', hostvars[bobbin_leaving].bobbin_node_id | string] }}"
  register: bobbin_removal
  until: bobbin_removal.rc == 0
  retries: 10
  delay: 1
  changed_when: true
  run_once: true # noqa: run-once[task]
  when: hostvars[bobbin_leaving].bobbin_is_member
