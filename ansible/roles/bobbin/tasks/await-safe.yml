---
- name: Learn the node's state, unless a play has already
  ansible.builtin.include_tasks: state.yml
  when: bobbin_is_running is not defined

- name: Unless downtime is allowed
  when: not ansible_check_mode and not bobbin_allow_downtime | bool
  vars:
    bobbin_question: "{{ bobbin_cluster + ['status', '--node', bobbin_stopping_id | default(bobbin_node_id) | string] }}"
  block:
    - name: Wait until the cluster can do without the node
      ansible.builtin.command:
        argv: "{{ bobbin_question }}"
      register: bobbin_safety
      until: bobbin_safety.rc == 0
      retries: "{{ bobbin_retries }}"
      delay: 1
      changed_when: false
      when: bobbin_is_running

    # It serves no client yet, so without a quorum nothing rests on it. New settings may be what brings one about.
    - name: Wait until the cluster can do without the starting node, if there is a cluster
      ansible.builtin.command:
        argv: "{{ bobbin_question + ['--json'] }}"
      register: bobbin_safety
      until: bobbin_safety.rc != 3 or (bobbin_safety.stdout | from_json).quorum is none
      retries: "{{ bobbin_retries }}"
      delay: 1
      changed_when: false
      failed_when: bobbin_safety.rc not in [0, 1, 3]
      when: bobbin_is_starting

    # It serves by now, so there is a cluster, and a wrong password must not pass for the lack of one.
    - name: Halt if the cluster cannot be asked although the node has started
      ansible.builtin.command: systemctl is-active bobbin # noqa: command-instead-of-module
      register: bobbin_started
      changed_when: false
      failed_when: bobbin_started.stdout == 'active'
      when: bobbin_is_starting and bobbin_safety.rc == 1
