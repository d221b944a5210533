"""Trained models on new inputs: loading, embedding, predicting and exporting."""
