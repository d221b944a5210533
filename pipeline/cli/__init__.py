"""The `sae` command."""
