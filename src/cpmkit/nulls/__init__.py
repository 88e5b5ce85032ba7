"""Targets drawn under a null hypothesis."""
