---
- name: Check, unless a play has already
  ansible.builtin.include_role:
    name: bobbin
    tasks_from: check
  when: bobbin_found is not defined

- name: Prepare the disks
  ansible.builtin.include_role:
    name: bobbin_tuning
    tasks_from: xfs

- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Configure
  ansible.builtin.import_tasks: configure.yml

- name: Tune
  ansible.builtin.include_role:
    name: bobbin_tuning
  when: bobbin_tune | bool

- name: Ask whether the process is older than its files
  ansible.builtin.command: sha256sum --check --status /run/bobbin/started
  register: bobbin_currency
  changed_when: false
  failed_when: false
  check_mode: false

- name: Start or restart
  ansible.builtin.include_tasks: start.yml
  when: >-
    not (bobbin_is_running or bobbin_is_starting) or bobbin_restart | bool or bobbin_currency.rc != 0
    or [bobbin_delivered, bobbin_configured, bobbin_unit, bobbin_unit_settings] | select('changed') | length > 0
