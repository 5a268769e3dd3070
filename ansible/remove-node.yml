---
- name: Make sure that one node is named
  hosts: bobbin
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Look the leaving node up
      ansible.builtin.assert:
        that:
          - bobbin_leaving | default('') in groups.bobbin
          - hostvars[bobbin_leaving].bobbin_node_id | default('') | int(-1) >= 0
          - inventory_hostname == bobbin_leaving
            or bobbin_node_id | default('') | int(-1) != hostvars[bobbin_leaving].bobbin_node_id | int
        fail_msg: Name one host of the group bobbin, with -e bobbin_leaving=HOST. It needs a bobbin_node_id of its own.
        quiet: true

- name: Check the cluster as it will be
  ansible.builtin.import_playbook: check.yml

- name: Move its replicas away
  hosts: bobbin,!{{ bobbin_leaving | default('bobbin') }}
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Drain
      ansible.builtin.import_role:
        name: bobbin
        tasks_from: drain

# Without any_errors_fatal, under which a machine that is gone would end the run.
- name: Stop it
  hosts: bobbin,&{{ bobbin_leaving | default('bobbin') }}
  become: true
  gather_facts: false
  tasks:
    - name: Stop the leaving node for good, unless its machine is gone
      ansible.builtin.systemd_service:
        name: bobbin
        state: stopped
        enabled: false
      register: bobbin_stopped
      ignore_unreachable: true
      when: bobbin_is_member | default(false)

    - name: Warn of a machine that is gone
      ansible.builtin.debug:
        msg: Its service is still enabled, and would rejoin the cluster. Keep the machine off the network until it is wiped.
      when: bobbin_stopped is unreachable

# Before the roll: while a dead voter counts, no other is safe to stop.
- name: Have the cluster forget it
  hosts: bobbin,!{{ bobbin_leaving | default('bobbin') }}
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Retire
      ansible.builtin.import_role:
        name: bobbin
        tasks_from: retire

- name: Give the others their new voters
  ansible.builtin.import_playbook: roll.yml
