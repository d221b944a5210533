"""Graphs to encoder inputs, and a frozen encoder's outputs to HDF5."""
