"""Runs a real program over the watcher, and compares its runs."""
