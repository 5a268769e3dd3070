---
- name: Check
  ansible.builtin.import_playbook: check.yml

- name: Set up and start the nodes that are not running
  hosts: bobbin
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Set up and start
      ansible.builtin.include_role:
        name: bobbin
      when: bobbin_is_running is false
