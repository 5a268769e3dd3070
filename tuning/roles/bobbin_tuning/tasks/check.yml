---
- name: Check the profile
  ansible.builtin.assert:
    that: bobbin_tuning_file is abs and bobbin_tuning_file is file
    fail_msg: bobbin_tuning_profile is none of nvme, sata-ssd, hdd and cloud, nor the full path of a file.
    quiet: true

- name: Check the disks' names
  ansible.builtin.assert:
    that:
      - bobbin_tuning_disks | map(attribute='device') | unique | length == bobbin_tuning_disks | length
      - bobbin_tuning_disks | map(attribute='mount') | unique | length == bobbin_tuning_disks | length
      - bobbin_tuning_disks | rejectattr('mount', 'match', '(/[\w+@-][\w.+@-]*)+\Z') | length == 0
    fail_msg: Each of bobbin_tuning_disks needs its own device, and its own full path of letters, digits and ._+@-.
    quiet: true

- name: Check that each disk is blank, or is one of ours
  ansible.builtin.command:
    argv: [sh, -s, "{{ item.device }}", "{{ item.mount }}", "{{ bobbin_tuning_label }}"]
    stdin: "{{ lookup('ansible.builtin.file', 'inspect-disk') }}"
  loop: "{{ bobbin_tuning_disks }}"
  register: bobbin_tuning_states
  changed_when: false
  check_mode: false
