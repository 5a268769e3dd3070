"""Injects faults into a cluster of real processes, and checks what its clients recorded."""
