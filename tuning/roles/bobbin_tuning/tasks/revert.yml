---
- name: Restore the kernel's settings
  ansible.builtin.command:
    argv: [bobbin, tune, "--root={{ bobbin_tuning_root }}", --revert]
  environment: "{{ bobbin_tuning_environment }}"
  register: bobbin_tuning_reverted
  changed_when: bobbin_tuning_reverted.stdout != ''

- name: Learn the services
  ansible.builtin.service_facts:

- name: Disable the service that tunes at boot
  ansible.builtin.systemd_service:
    name: bobbin-tune
    enabled: false
    state: stopped
  when: "'bobbin-tune.service' in ansible_facts.services"

- name: Start irqbalance again
  ansible.builtin.systemd_service:
    name: irqbalance
    state: started
  when: ansible_facts.services['irqbalance.service'].status | default('') == 'enabled'
