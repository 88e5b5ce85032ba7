"""Whole analyses, from a study to its audited result."""
