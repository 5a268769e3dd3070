"""The playbooks, run for real against machines that are made here."""
