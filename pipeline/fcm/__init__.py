"""The Factor-based Compositional Embedding Model, for relations between two entities in a sentence."""
