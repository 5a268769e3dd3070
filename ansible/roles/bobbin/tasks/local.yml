---
# Also under --check, which could otherwise not tell what the nodes would get.
- name: On the control machine
  delegate_to: localhost
  become: false
  # An inventory's variable would outrank the keyword.
  vars:
    ansible_become: false
  check_mode: false
  run_once: true # noqa: run-once[task]
  block:
    - name: Make the directory for secrets and clients' files
      ansible.builtin.file:
        path: "{{ bobbin_local_dir }}"
        state: directory
        mode: "0700"

    - name: Make or renew certificates
      ansible.builtin.command:
        argv: "{{ ['sh', role_path ~ '/files/certify', bobbin_local_dir] + bobbin_members | map(attribute='address') }}"
      register: bobbin_certified
      changed_when: bobbin_certified.stdout != ''
      when: bobbin_has_own_certificates

    - name: Write the administrator's client settings
      ansible.builtin.copy:
        content: "{{ bobbin_node | bobbin_admin_properties(bobbin_authority_file | realpath) }}"
        dest: "{{ bobbin_local_dir }}/admin.properties"
        mode: "0600"
      no_log: true

    - name: Write the targets for Prometheus
      ansible.builtin.copy:
        content: "{{ bobbin_node | bobbin_targets | to_nice_json }}\n"
        dest: "{{ bobbin_local_dir }}/targets.json"
        mode: "0644"
