"""Finds what the failures of a record share, so that each cause is told once."""
