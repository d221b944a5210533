"""What each stage is told: the typed form of the settings that an artifact's hash covers."""
