---
- name: Ask whether a card's queues were changed
  ansible.builtin.command:
    argv: [grep, --quiet, '"Queues"', "{{ bobbin_tuning_root }}/run/bobbin-tune.json"]
  register: bobbin_tuning_noted
  changed_when: false
  failed_when: false
  check_mode: false

- name: Restore the kernel's settings
  ansible.builtin.import_tasks: change.yml
  vars:
    bobbin_tuning_change: [bobbin, tune, "--root={{ bobbin_tuning_root }}", --revert]
    bobbin_tuning_drops_link: "{{ bobbin_tuning_noted.rc == 0 }}"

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
