---
argument_specs:
  check:
    short_description: Check the profile and the disks, before the role changes anything
    options:
      bobbin_tuning_profile:
        type: str
        description: nvme, sata-ssd, hdd, cloud, or the full path of a profile of your own.
      bobbin_tuning_disks:
        type: list
        elements: dict
        description: The devices to format with XFS, if they are blank, and to mount.
        options:
          device:
            type: path
            required: true
            description: Best by its name in /dev/disk/by-id.
          mount:
            type: path
            required: true
            description: A directory that is missing or empty.
      bobbin_tuning_root:
        type: path
        description: The directory that holds proc and sys. Only tests change it.
