"""Judging GPUs by their metrics alone, and so also those that tenants hold."""
