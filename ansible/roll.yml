---
- name: Check
  ansible.builtin.import_playbook: check.yml

- name: Bring the running nodes up to date, one at a time
  # New voters go first, since the quorum may need them before another can stop.
  hosts: "{{ 'bobbin_promoted,' if 'bobbin_promoted' in groups else '' }}bobbin"
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Update, and restart if that needs it
      ansible.builtin.include_role:
        name: bobbin
      when: bobbin_found is defined and bobbin_is_running
