---
- name: Ask whether the node runs
  ansible.builtin.command: systemctl show bobbin --property ActiveState,NRestarts # noqa: command-instead-of-module
  register: bobbin_activity
  changed_when: false
  check_mode: false

# One that is starting waits for its quorum, recovers its logs, or keeps failing. It may already vote.
- name: Remember that for the plays that follow
  ansible.builtin.set_fact:
    bobbin_is_running: "{{ 'ActiveState=active' in bobbin_activity.stdout_lines }}"
    bobbin_is_starting: "{{ 'ActiveState=activating' in bobbin_activity.stdout_lines }}"
    bobbin_earlier_failures: "{{ bobbin_activity.stdout | regex_search('(?<=NRestarts=)[0-9]+') | int }}"
