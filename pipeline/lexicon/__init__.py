"""What FCM knows of words: its feature templates, static vectors and supersenses."""
