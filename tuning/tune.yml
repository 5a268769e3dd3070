---
- name: Tune the kernel of installed nodes, now and at each boot
  hosts: bobbin
  become: true
  any_errors_fatal: true
  serial: 1
  tasks:
    - name: Tune
      ansible.builtin.import_role:
        name: bobbin_tuning
