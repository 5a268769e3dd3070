---
- name: Take the tuning back
  hosts: bobbin
  become: true
  any_errors_fatal: true
  serial: 1
  tasks:
    - name: Revert
      ansible.builtin.import_role:
        name: bobbin_tuning
        tasks_from: revert
