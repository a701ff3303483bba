"""Predicting a few nodes, old or new, from only what they reach."""
