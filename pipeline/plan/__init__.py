"""From settings to the artifacts that a table needs. Imports no heavy library."""
