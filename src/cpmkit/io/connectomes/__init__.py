"""Connectomes from files."""
