---
- name: Install the tool for network cards
  ansible.builtin.package:
    name: ethtool

- name: Write the profile
  ansible.builtin.copy:
    src: "{{ bobbin_tuning_file }}"
    dest: /etc/bobbin/profile.yml
    mode: "0644"

- name: Apply it
  ansible.builtin.command:
    argv: "{{ bobbin_tuning_command }}"
  environment: "{{ bobbin_tuning_environment }}"
  register: bobbin_tuning_applied
  changed_when: bobbin_tuning_applied.stdout != ''

- name: Write the service that applies it at boot
  ansible.builtin.template:
    src: bobbin-tune.service.j2
    dest: /etc/systemd/system/bobbin-tune.service
    mode: "0644"
  register: bobbin_tuning_unit

- name: Enable that service
  ansible.builtin.systemd_service:
    name: bobbin-tune
    enabled: true
    state: started
    daemon_reload: "{{ bobbin_tuning_unit is changed }}"
  when: not (ansible_check_mode and bobbin_tuning_unit is changed)
