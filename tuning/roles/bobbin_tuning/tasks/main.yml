---
- name: Install the tool for network cards
  ansible.builtin.import_tasks: tool.yml
  vars:
    bobbin_tuning_tool: {program: /sbin/ethtool, package: ethtool}

- name: Write the profile
  ansible.builtin.copy:
    src: "{{ bobbin_tuning_file }}"
    dest: /etc/bobbin/profile.yml
    mode: "0644"

- name: Ask what it would change
  ansible.builtin.command:
    argv: "{{ ['bobbin', 'doctor', '--no-measure'] + bobbin_tuning_options }}"
  environment: "{{ bobbin_tuning_environment }}"
  register: bobbin_tuning_findings
  changed_when: false
  failed_when: bobbin_tuning_findings.rc not in [0, 3]

- name: Apply it
  ansible.builtin.import_tasks: change.yml
  vars:
    bobbin_tuning_change: "{{ bobbin_tuning_command }}"
    bobbin_tuning_drops_link: "{{ 'fix: ethtool -L' in bobbin_tuning_findings.stdout | default('') }}"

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
