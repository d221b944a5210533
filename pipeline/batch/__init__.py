"""Stored rows as the batches that a model takes, in training and in use."""
