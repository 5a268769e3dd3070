---
bobbin_tuning_file: >-
  {{ bobbin_tuning_profile if '/' in bobbin_tuning_profile
     else role_path ~ '/files/profiles/' ~ bobbin_tuning_profile | trim | lower ~ '.yml' }}
bobbin_tuning_wants: >-
  {{ query('ansible.builtin.file', role_path ~ '/files/profiles/common.yml', bobbin_tuning_file)
     | map('from_yaml') | select | combine(recursive=true) }}
# The file systems that this role has made are known by it.
bobbin_tuning_label: bobbin
bobbin_tuning_environment:
  PATH: /usr/local/bin:/usr/bin
bobbin_tuning_command: "{{ ['bobbin', 'tune'] + bobbin_tuning_options }}"
bobbin_tuning_options:
  - --root={{ bobbin_tuning_root }}
  - --profile=/etc/bobbin/profile.yml
  - --config=/etc/bobbin/server.properties
