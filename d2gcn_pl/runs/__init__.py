"""One run: its settings, its folder, and training it."""
