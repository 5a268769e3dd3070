---
- name: Check that the nodes that stay are running
  ansible.builtin.assert:
    that: bobbin_is_running and bobbin_voters | length > 0
    fail_msg: >-
      This node is not running, or its quorum does not answer. Start it with add-node.yml and --limit;
      a new node needs bobbin_voter false for that.
    quiet: true

- name: Check that no new voter is left out
  ansible.builtin.assert:
    that: bobbin_members | selectattr('is_voter') | rejectattr('id', 'in', bobbin_voters) | map(attribute='host')
      is subset(ansible_play_hosts_all)
    fail_msg: --limit leaves out a node that is to take a vote, so the quorum would stay short of one.
    quiet: true

- name: From one of the nodes that stay
  run_once: true # noqa: run-once[task]
  vars:
    bobbin_stopping_id: "{{ hostvars[bobbin_leaving].bobbin_node_id | int }}"
  block:
    # An earlier run may have come as far as removing it.
    - name: Note whether the cluster has the leaving node
      ansible.builtin.set_fact:
        bobbin_is_member: "{{ bobbin_stopping_id in bobbin_found.nodes | map(attribute='id') }}"
      delegate_to: "{{ bobbin_leaving }}"
      delegate_facts: true

    - name: Move every replica off the leaving node
      ansible.builtin.command:
        argv: "{{ bobbin_cluster + ['drain', bobbin_stopping_id | string] }}"
      changed_when: true
      when: hostvars[bobbin_leaving].bobbin_is_member

    - name: Ask whether it can stop
      ansible.builtin.import_tasks: await-safe.yml
      when: hostvars[bobbin_leaving].bobbin_is_member
