"""Finished runs to CSV, Markdown and LaTeX."""
