"""Choosing which nodes to label next."""
