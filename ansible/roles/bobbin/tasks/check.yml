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

- name: Check the kind of the package
  ansible.builtin.assert:
    that: bobbin_package_kind is not none
    fail_msg: "{{ bobbin_package }} is no .deb, .rpm, gzipped tarball or Linux program."
    quiet: true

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

- name: Learn the node's state
  ansible.builtin.import_tasks: state.yml

- name: Ask a running node about its cluster
  ansible.builtin.command:
    argv: "{{ bobbin_cluster + ['status', '--json'] }}"
  register: bobbin_status
  changed_when: false
  failed_when: false
  check_mode: false
  when: bobbin_is_running

- name: Remember the answer, and with it that this node is checked
  ansible.builtin.set_fact:
    bobbin_found: "{{ bobbin_status.stdout | default('{}', true) | from_json }}"

- name: Check that the inventory has every voter
  ansible.builtin.assert:
    that: bobbin_voters is subset(groups.bobbin | map('extract', hostvars, 'bobbin_node_id') | map('int'))
    fail_msg: >-
      The cluster's voters are {{ bobbin_voters }}, and the inventory lacks one of them.
      Put it back, even if its machine is gone, and remove it with remove-node.yml.
    quiet: true

- name: Note a running node that is to take a vote
  ansible.builtin.group_by:
    key: bobbin_promoted
  changed_when: false
  when:
    - bobbin_voters | length > 0 and bobbin_node_id | int not in bobbin_voters
    - inventory_hostname in bobbin_members | selectattr('is_voter') | map(attribute='host')

- name: Show the TCP ports that a firewall must let through
  ansible.builtin.debug:
    msg: "{{ bobbin_node | bobbin_ports }}"

- name: Write the control machine's files
  ansible.builtin.import_tasks: local.yml
