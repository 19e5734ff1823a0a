"""Probe pods, the scripts that run in them, and what an administrator installs."""
