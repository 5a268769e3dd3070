---
- name: Add the user
  ansible.builtin.user:
    name: bobbin
    system: true
    home: /var/lib/bobbin
    create_home: false
    shell: /usr/sbin/nologin
  register: bobbin_account

- name: Make the directories
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    group: "{{ item.group }}"
    mode: "{{ item.mode }}"
  loop:
    - {path: /etc/bobbin, group: bobbin, mode: "0750"}
    - {path: /etc/systemd/system/bobbin.service.d, group: root, mode: "0755"}
    - {path: /var/cache/bobbin, group: root, mode: "0755"}

- name: Make the data directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: bobbin
    group: bobbin
    mode: "0750"
  loop: "{{ bobbin_data_dirs }}"

- name: Deliver the package
  ansible.builtin.copy:
    src: "{{ bobbin_package }}"
    dest: /var/cache/bobbin/bobbin{{ bobbin_package_kind }}
    mode: "0644"
  register: bobbin_delivered

- name: Install it
  when: not (ansible_check_mode and bobbin_delivered is changed)
  block:
    - name: Install the .deb
      ansible.builtin.apt:
        deb: /var/cache/bobbin/bobbin.deb
        allow_downgrade: true
      when: bobbin_package_kind == '.deb'

    - name: Install the .rpm
      ansible.builtin.dnf:
        name: /var/cache/bobbin/bobbin.rpm
        allow_downgrade: true
        disable_gpg_check: true
      when: bobbin_package_kind == '.rpm'

    - name: Unpack the tarball
      ansible.builtin.unarchive:
        src: /var/cache/bobbin/bobbin.tar.gz
        dest: /var/cache/bobbin
        remote_src: true
        extra_opts: [--strip-components=1]
      when: bobbin_package_kind == '.tar.gz'

    - name: Install the binary
      ansible.builtin.copy:
        src: /var/cache/bobbin/bobbin
        dest: /usr/local/bin/bobbin
        remote_src: true
        mode: "0755"
      when: bobbin_program == '/usr/local/bin/bobbin'

- name: Remove a binary that would hide the package's
  ansible.builtin.file:
    path: /usr/local/bin/bobbin
    state: absent
  when: bobbin_program != '/usr/local/bin/bobbin'

- name: Ask whether the kernel allows io_uring
  ansible.builtin.command: cat /proc/sys/kernel/io_uring_disabled
  register: bobbin_io_uring
  changed_when: false
  failed_when: false
  check_mode: false

# The RHEL family forbids it by default.
- name: Allow io_uring to the node's group alone
  when: bobbin_io_uring.stdout == '2'
  block:
    - name: Write that down for the next boot
      ansible.builtin.copy:
        content: |
          kernel.io_uring_disabled = 1
          kernel.io_uring_group = {{ bobbin_account.group | default('the new group') }}
        dest: /etc/sysctl.d/90-bobbin-io-uring.conf
        mode: "0644"

    - name: Apply it now
      ansible.builtin.command: /usr/lib/systemd/systemd-sysctl /etc/sysctl.d/90-bobbin-io-uring.conf
      changed_when: true
