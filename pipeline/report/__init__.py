"""Finished tables and runs to one self-contained page."""
