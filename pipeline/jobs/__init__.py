"""What every job shares: its description, its manifest and its process."""
