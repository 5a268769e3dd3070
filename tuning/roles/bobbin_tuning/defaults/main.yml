---
# meta/argument_specs.yml describes each.
bobbin_tuning_profile: nvme
bobbin_tuning_disks: []
bobbin_tuning_root: /
