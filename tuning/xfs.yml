---
- name: Format blank data disks with XFS, and mount them
  hosts: bobbin
  become: true
  any_errors_fatal: true
  tasks:
    - name: Format and mount
      ansible.builtin.import_role:
        name: bobbin_tuning
        tasks_from: xfs
