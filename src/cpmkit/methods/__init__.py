"""Ways from edges to predictions."""
