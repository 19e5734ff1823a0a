"""The checks: one folder per suite."""
