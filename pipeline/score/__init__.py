"""Metrics and per-example predictions."""
