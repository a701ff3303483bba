"""Graphs from a user's own files and Python objects."""
