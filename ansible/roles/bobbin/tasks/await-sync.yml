---
# A node that was down before this run holds nothing up. One that has failed since then does.
- name: See the replicas into sync
  when: not ansible_check_mode
  block:
    - name: Wait until this node and those that were running are in sync
      ansible.builtin.command:
        argv: "{{ bobbin_cluster + ['status', '--json'] }}"
      register: bobbin_health
      until: bobbin_health | bobbin_lags(inventory_hostname, ansible_play_hosts_all, hostvars) == []
      retries: "{{ bobbin_retries }}"
      delay: 1
      changed_when: false
      failed_when: false
  rescue:
    - name: Halt
      ansible.builtin.fail:
        msg: "{{ bobbin_health | bobbin_lags(inventory_hostname, ansible_play_hosts_all, hostvars) }}"
