"""The stored forms of rows, graphs and word pieces."""
