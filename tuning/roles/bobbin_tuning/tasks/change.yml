---
# A card is down for a moment when its queues change. To the cluster that is a stop without a handover.
- name: Ask the cluster first
  ansible.builtin.include_role:
    name: bobbin
    tasks_from: await-safe
  when: bobbin_tuning_drops_link

- name: Change the kernel's settings
  ansible.builtin.command:
    argv: "{{ bobbin_tuning_change }}"
  environment: "{{ bobbin_tuning_environment }}"
  register: bobbin_tuning_changed
  changed_when: bobbin_tuning_changed.stdout != ''

- name: Wait until the node is back
  ansible.builtin.include_role:
    name: bobbin
    tasks_from: await-sync
  when: bobbin_tuning_drops_link and bobbin_is_running
