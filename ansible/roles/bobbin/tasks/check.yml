---
- name: Check the members and the quorum
  ansible.builtin.assert:
    that: bobbin_members | length > 0
    quiet: true

- name: Check the files on the control machine
  ansible.builtin.assert:
    that: item is abs and item is file
    fail_msg: >-
      "{{ item }}" is not the full path of a file. Check bobbin_package, and give all of bobbin_tls_key,
      bobbin_tls_certificate and bobbin_tls_authority, or none.
    quiet: true
  vars:
    bobbin_supplied: ["{{ bobbin_tls_key }}", "{{ bobbin_tls_certificate }}", "{{ bobbin_tls_authority }}"]
  loop: "{{ [bobbin_package] + (bobbin_supplied if bobbin_supplied is any else []) }}"

- name: Check the directory for secrets
  ansible.builtin.assert:
    that: bobbin_local_dir is abs
    fail_msg: bobbin_local_dir must be a full path.
    quiet: true

- name: Learn the system and the kernel
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", distribution, platform, service_mgr, pkg_mgr]

- name: Learn the CPUs
  ansible.builtin.command: lscpu --parse=CPU,CORE,NODE
  register: bobbin_lscpu
  changed_when: false
  check_mode: false

- name: Read the settings that the node has now
  ansible.builtin.command: cat /etc/bobbin/server.properties
  register: bobbin_installed
  changed_when: false
  failed_when: false
  check_mode: false
  no_log: true

- name: Check the node
  ansible.builtin.assert:
    that: bobbin_problems | length == 0
    fail_msg: "{{ bobbin_problems | join(' ') }}"
    quiet: true
  vars:
    bobbin_problems: "{{ bobbin_node | bobbin_problems(ansible_facts.kernel, bobbin_installed.stdout) }}"

# Running nodes would take up a new one at once, and neither their peers nor clients would trust them.
- name: Check that no new authority would replace the cluster's
  ansible.builtin.assert:
    that: bobbin_authority_file is file or 'ssl.truststore.location=' not in bobbin_installed.stdout
    fail_msg: >-
      This node already trusts an authority, and there is no {{ bobbin_authority_file }}.
      Restore bobbin_local_dir from its backup.
    quiet: true
  when: bobbin_has_own_certificates

- name: Check that the package suits the system
  ansible.builtin.assert:
    that:
      - ansible_facts.service_mgr == 'systemd'
      - "{'.deb': 'Debian', '.rpm': 'RedHat'}.get(bobbin_package_kind, ansible_facts.os_family) == ansible_facts.os_family"
    fail_msg: The role needs systemd; a .deb is for Debian or Ubuntu, and an .rpm for the RHEL family.
    quiet: true

- name: Check the disks
  ansible.builtin.include_role:
    name: bobbin_tuning
    tasks_from: check

- name: Ask whether the node runs
  ansible.builtin.command: systemctl is-active bobbin # noqa: command-instead-of-module
  register: bobbin_activity
  changed_when: false
  failed_when: false
  check_mode: false

- name: Remember that for the plays that follow
  ansible.builtin.set_fact:
    bobbin_is_running: "{{ bobbin_activity.stdout == 'active' }}"

- name: Show the TCP ports that a firewall must let through
  ansible.builtin.debug:
    msg: "{{ bobbin_node | bobbin_ports }}"

- name: Write the control machine's files
  ansible.builtin.import_tasks: local.yml
