---
- name: Check, unless a play has already
  ansible.builtin.include_role:
    name: bobbin_tuning
    tasks_from: check
  when: bobbin_tuning_states is not defined

- name: Install the tools for XFS
  ansible.builtin.import_tasks: tool.yml
  vars:
    bobbin_tuning_tool: {program: /sbin/mkfs.xfs, package: xfsprogs}
  when: bobbin_tuning_disks | length > 0

- name: Format and mount each disk
  ansible.builtin.include_tasks: disk.yml
  loop: "{{ bobbin_tuning_states.results }}"
  loop_control:
    loop_var: bobbin_tuning_state
    label: "{{ bobbin_tuning_state.item.device }}"
  vars:
    bobbin_tuning_disk: "{{ bobbin_tuning_state.item }}"
