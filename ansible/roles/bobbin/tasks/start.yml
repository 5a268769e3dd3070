---
- name: Ask the cluster first
  ansible.builtin.import_tasks: await-safe.yml
  vars:
    bobbin_stopping_id: "{{ bobbin_node_id }}"
  when: bobbin_is_running

- name: Stop the node
  ansible.builtin.systemd_service:
    name: bobbin
    state: stopped
  when: not (ansible_check_mode and bobbin_unit is changed)

# Without waiting, since a new cluster's nodes wait for each other.
- name: Start the node
  ansible.builtin.systemd_service:
    name: bobbin
    state: started
    no_block: true
  when: not ansible_check_mode

- name: See it into service
  when: not ansible_check_mode
  block:
    - name: Wait until the node is ready, or has failed
      ansible.builtin.systemd_service:
        name: bobbin
      register: bobbin_service
      until: bobbin_service.status.SubState in ['running', 'auto-restart', 'failed'] or bobbin_service.status.NRestarts != '0'
      retries: "{{ bobbin_retries }}"
      delay: 1
      failed_when: bobbin_service.status.SubState != 'running'
  rescue:
    - name: Read its log
      ansible.builtin.command: journalctl --unit bobbin --lines 15 --output cat
      register: bobbin_log
      changed_when: false

    - name: Halt
      ansible.builtin.fail:
        msg: "{{ ['The node has not become ready. Its log ends:'] + bobbin_log.stdout_lines }}"

- name: Wait until every replica is in sync
  ansible.builtin.command:
    argv: "{{ bobbin_cluster + ['status'] }}"
  register: bobbin_health
  until: bobbin_health.rc == 0
  retries: "{{ bobbin_retries }}"
  delay: 1
  changed_when: false
  when: not ansible_check_mode
