---
- name: Check
  ansible.builtin.import_playbook: check.yml

- name: Set up and start the nodes that are stopped or new
  hosts: bobbin
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Set up and start
      ansible.builtin.include_role:
        name: bobbin
      when: bobbin_found is defined and not bobbin_is_running and not bobbin_is_starting

- name: Bring the nodes that were starting up to date, one at a time
  hosts: bobbin
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Update, and restart if that needs it
      ansible.builtin.include_role:
        name: bobbin
      when: bobbin_found is defined and bobbin_is_starting

- name: Wait for both kinds
  hosts: bobbin
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Wait
      ansible.builtin.include_role:
        name: bobbin
        tasks_from: await-ready
      when: bobbin_found is defined and not bobbin_is_running
