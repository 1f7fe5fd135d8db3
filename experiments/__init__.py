"""Reproductions of both papers, and benchmarks against peers."""
