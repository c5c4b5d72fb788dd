"""Firewalls on router ports: FWaaS v2 on nftables."""
