---
- name: Start what is not running
  ansible.builtin.import_playbook: add-node.yml

- name: Update what is
  ansible.builtin.import_playbook: roll.yml
