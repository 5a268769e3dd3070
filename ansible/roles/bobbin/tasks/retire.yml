---
- name: From one of the nodes that stay
  run_once: true # noqa: run-once[task]
  vars:
    bobbin_stopping_id: "{{ hostvars[bobbin_leaving].bobbin_node_id }}"
  block:
    - name: Ask the cluster first
      ansible.builtin.import_tasks: await-safe.yml

    - name: Stop the leaving node for good, unless its machine is gone
      ansible.builtin.systemd_service:
        name: bobbin
        state: stopped
        enabled: false
      delegate_to: "{{ bobbin_leaving }}"
      ignore_unreachable: true

    - name: Take its vote and its registration
      ansible.builtin.command:
        argv: "{{ bobbin_cluster + ['remove', bobbin_stopping_id | string] }}"
      changed_when: true
