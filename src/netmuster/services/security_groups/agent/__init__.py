"""Enforces security groups in the kernel, at each guest's port."""
