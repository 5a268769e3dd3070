---
- name: Ask the cluster first
  ansible.builtin.import_tasks: await-safe.yml

- name: Stop the node
  ansible.builtin.systemd_service:
    name: bobbin
    state: stopped
  when: not (ansible_check_mode and bobbin_unit is changed)

- name: Start the node
  ansible.builtin.systemd_service:
    name: bobbin
    state: started
    no_block: true
  when: not ansible_check_mode

- name: Count its failures anew, as systemd does
  ansible.builtin.set_fact:
    bobbin_earlier_failures: 0

# The others may wait for each other, so add-node.yml waits for them once all have been started.
- name: Wait for a node that was running
  ansible.builtin.include_tasks: await-ready.yml
  when: bobbin_is_running
