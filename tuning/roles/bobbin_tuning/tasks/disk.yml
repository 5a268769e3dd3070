---
- name: Make the mount point
  ansible.builtin.file:
    path: "{{ bobbin_tuning_disk.mount }}"
    state: directory
    mode: "0755"
  when: bobbin_tuning_state.stdout != 'mounted'

# Without -f, mkfs.xfs too refuses a device that holds anything.
- name: Format the blank disk
  ansible.builtin.command:
    argv: [mkfs.xfs, -L, "{{ bobbin_tuning_label }}", "{{ bobbin_tuning_disk.device }}"]
  changed_when: true
  when: bobbin_tuning_state.stdout == 'blank'

- name: Read its UUID
  ansible.builtin.command:
    argv: [blkid, --probe, --match-tag, UUID, --output, value, "{{ bobbin_tuning_disk.device }}"]
  register: bobbin_tuning_uuid
  changed_when: false
  failed_when: bobbin_tuning_uuid.rc != 0 and not ansible_check_mode
  check_mode: false

# With nofail a dead disk keeps the node from starting, but not the machine.
- name: Have it mounted at boot
  ansible.builtin.lineinfile:
    path: /etc/fstab
    regexp: ^[^#\s]+\s+{{ bobbin_tuning_disk.mount | regex_escape }}\s
    line: >-
      UUID={{ bobbin_tuning_uuid.stdout }} {{ bobbin_tuning_disk.mount }}
      xfs {{ bobbin_tuning_wants.filesystem.options.equal | default('defaults') }},nofail 0 0

- name: Mount it
  ansible.builtin.command:
    argv: [mount, "{{ bobbin_tuning_disk.mount }}"]
  changed_when: true
  when: bobbin_tuning_state.stdout != 'mounted'

- name: Make sure of that, since nofail also silences mount
  ansible.builtin.command:
    argv: [findmnt, --mountpoint, "{{ bobbin_tuning_disk.mount }}"]
  changed_when: false
  when: bobbin_tuning_state.stdout != 'mounted'
