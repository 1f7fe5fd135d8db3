"""Logs, filters and splits. Nothing here imports JAX."""
