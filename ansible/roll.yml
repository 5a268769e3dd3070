---
- name: Check
  ansible.builtin.import_playbook: check.yml

- name: Bring the running nodes up to date, one at a time
  hosts: bobbin
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Update, and restart if that needs it
      ansible.builtin.include_role:
        name: bobbin
      when: bobbin_is_running | default(false)
