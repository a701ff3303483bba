"""The LightningDataModule, and the batches that it serves."""
