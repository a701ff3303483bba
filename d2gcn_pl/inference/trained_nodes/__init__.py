"""Remembering the nodes that a model was trained on, and finding them in a changed graph."""
