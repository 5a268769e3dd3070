---
galaxy_info:
  author: The Bobbin developers
  description: Disks and kernel settings for a Bobbin node
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: EL
