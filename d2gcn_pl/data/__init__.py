"""Graphs from every source, and the LightningDataModule that serves them."""
