"""Talking to the Kubernetes API: requests, watches and waiting."""
