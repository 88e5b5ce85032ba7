"""Results and models on disk."""
