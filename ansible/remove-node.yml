---
- name: Make sure that one node is named
  hosts: bobbin[0]
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Look the leaving node up
      ansible.builtin.assert:
        that: bobbin_leaving | default('') in groups.bobbin
        fail_msg: Name one host of the group bobbin, with -e bobbin_leaving=HOST.
        quiet: true

- name: Check the cluster as it will be
  ansible.builtin.import_playbook: check.yml

- name: Move its replicas away
  hosts: bobbin:!{{ bobbin_leaving | default('bobbin_nobody') }}
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Drain
      ansible.builtin.import_role:
        name: bobbin
        tasks_from: drain

- name: Give the others their new voters
  ansible.builtin.import_playbook: roll.yml

- name: Stop it, and have the cluster forget it
  hosts: bobbin:!{{ bobbin_leaving | default('bobbin_nobody') }}
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Retire
      ansible.builtin.import_role:
        name: bobbin
        tasks_from: retire
