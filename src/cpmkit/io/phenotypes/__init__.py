"""Phenotypes from files."""
