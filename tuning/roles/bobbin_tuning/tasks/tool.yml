---
- name: Look for {{ bobbin_tuning_tool.program }}
  ansible.builtin.stat:
    path: "{{ bobbin_tuning_tool.program }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: bobbin_tuning_program

# A new machine may have no list of packages yet, and --check fetches none.
- name: Install {{ bobbin_tuning_tool.package }}
  ansible.builtin.package:
    name: "{{ bobbin_tuning_tool.package }}"
    update_cache: true
  ignore_errors: "{{ ansible_check_mode }}"
  when: not bobbin_tuning_program.stat.exists
