"""Atlases from files, or by name."""
