---
- name: See the node into service
  when: not ansible_check_mode
  block:
    - name: Wait until the node is ready, or has failed
      ansible.builtin.systemd_service:
        name: bobbin
      register: bobbin_service
      until: >-
        bobbin_service.status.SubState in ['running', 'auto-restart', 'failed']
        or bobbin_service.status.NRestarts | int > bobbin_earlier_failures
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

- name: Wait for its replicas
  ansible.builtin.import_tasks: await-sync.yml
