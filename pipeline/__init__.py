"""Structure-aware embeddings for text and molecules: the logic behind the Snakemake workflow."""
