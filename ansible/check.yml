---
- name: Check the inventory and the machines, and change none of them
  hosts: bobbin{{ ',!' ~ bobbin_leaving if bobbin_leaving is defined else '' }}
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check, unless this run has already
      ansible.builtin.include_role:
        name: bobbin
        tasks_from: check
      when: bobbin_found is not defined
